// A proof, from the placements alone, that a memory plan is safe. It shares no logic with the planner.
#pragma once

#include <cstdint>

#include "lib/ir/graph.h"

namespace nopal {

// For every value of the symbols: each activation lies in the arena, inputs and outputs are dense, and no step writes
// on a tensor that it or a later step reads, but for a result exactly over a dying input that allows it.
// Throws an Error that names the tensors.
void check_memory_plan(const Graph& graph, int64_t arena_bytes);

}  // namespace nopal
