// Running a graph in the tests of passes: random inputs, comparison of results, and execution inside an arena.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal::test {

enum class Sizes : uint8_t { smallest, largest };  // of the symbols

std::vector<Array> random_inputs(const Graph& graph, Sizes sizes);

// Checks that the two give the same outputs, up to the rounding of floats, at both sizes.
void check_same_meaning(const Graph& before, const Graph& after);

// Checks that the reference kernels, reading and writing at the graph's placements, give the bits of interpret().
void check_runs_in_arena(const Graph& planned, int64_t arena_bytes);

}  // namespace nopal::test
