// Follows channels through the primitives that only move elements, so that codes can keep their scales there.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/ir/graph.h"

namespace nopal {

// The axis along which a tensor's scales may differ. None means one scale for the whole tensor.
using ScaleAxis = std::optional<int>;

// None if the size of that axis is symbolic.
ScaleAxis scale_axis(const Value& value, int axis);

// Whether the node could run on codes, and so give codes whose scales differ at most along that axis.
bool can_move_codes(const Node& node, ScaleAxis output_axis);

// The rest is for nodes that can. The first few inputs are moved, and any others are parameters.
size_t moved_input_count(const Node& node);

// The axis along which the scales of the moved inputs may then differ.
ScaleAxis input_scale_axis(const Node& node, ScaleAxis output_axis);

// The index along the input's scale axis from which an index along the output's is filled. Not for concat.
int64_t input_channel(const Node& node, int input_axis, int output_axis, int64_t output_channel);

}  // namespace nopal
