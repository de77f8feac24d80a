// Edits that many rules make.
#pragma once

#include <memory>
#include <optional>

#include "lib/ir/graph.h"

namespace nopal {

// `heir` takes over the uses of `old`, with its name and the meaning of its codes, by which reports know it.
void succeed(Graph& graph, Value& old, Value& heir);

// The same scales, for a tensor that has their axis in another position.
std::shared_ptr<const Quantization> with_axis(const Quantization& quantization, int axis);

// The same elementwise computation with `x` as its input, if `x` is that already or the first stage can swap the two.
std::optional<Computation> starting_from(const Node& elementwise, Value& x);

// Whether the node's stages leave the shape of the running value alone. Those of an elementwise node may broadcast it.
bool stages_keep_shape(const Node& node);

}  // namespace nopal
