// The precisions that need no samples. Each changes an optimized graph's float layers in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/ir/graph.h"
#include "passes/precision/integer_layers.h"
#include "passes/quantize_scope.h"

namespace nopal {

struct NarrowedLayers {
  size_t count = 0;
  std::vector<FloatLayer> left;  // in float32
};

// To the nearest code. Each block's range holds zero, and with 4 bits it is searched for the least squared error.
CodedWeights round_weights(const Array& weights, int bits, int64_t block);

// Gives layers weights of 8 or 4 bits, and has them round their inputs at run time.
NarrowedLayers quantize_dynamically(Graph& graph, int bits);

// Stores the weights of layers, and the tables that are gathered from, in float16. No pass may follow.
NarrowedLayers halve_weights(Graph& graph);

}  // namespace nopal
