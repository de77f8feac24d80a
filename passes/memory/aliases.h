// Which activations share a buffer: views for reshape, slice and concat, and results written over a dying input.
#pragma once

#include <cstddef>
#include <vector>

#include "formats/config/config.h"
#include "lib/ir/graph.h"
#include "passes/memory/lifetimes.h"

namespace nopal {

struct Home {
  size_t buffer;        // buffers are numbered in order of their first activations
  Placement placement;  // from the buffer's start, and right for every value of the symbols
};

// One for each of lifetimes.all().
std::vector<Home> find_homes(const Graph& graph, const Lifetimes& lifetimes, const MemorySettings& settings);

}  // namespace nopal
