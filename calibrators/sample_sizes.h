// The value that a sample gives to a size of the graph's inputs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "lib/ir/graph.h"

namespace nopal {

// The sample has arrays for the graph's first inputs. A size that none of those has is at its lower bound.
inline int64_t size_in_sample(const Graph& graph, std::span<const Array> sample, Dim size) {
  for (size_t i = 0; i < sample.size(); ++i) {
    const Shape& shape = graph.inputs()[i]->shape();
    const Dim* axis = std::ranges::find(shape, size);
    if (axis != shape.end()) return sample[i].shape.at(axis - shape.begin());
  }
  return size.lower();
}

}  // namespace nopal
