#include "passes/quantize_channels.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace nopal {
namespace {

// The elements from one index along an axis to the next.
Dim stride_along(const Value& value, int axis) { return value.shape().count(axis + 1, value.rank()); }

bool divides(Dim divisor, Dim multiple) {
  if (divisor == multiple) return true;
  return divisor.is_constant() && multiple.is_constant() && multiple.upper() % divisor.upper() == 0;
}

// Where a tensor most likely has its channels: on the last axis, unless a transpose has just moved that.
int likely_channel_axis(const Value& value) {
  const int last = value.rank() - 1;
  if (value.producer_if<schema::Transpose>() == nullptr) return last;
  const std::vector<int> perm = value.producer()->op().get<schema::Transpose>().perm;
  return static_cast<int>(std::ranges::find(perm, last) - perm.begin());
}

// An input axis survives a reshape when it lies wholly within the output's axis, as channels do when flattened.
ScaleAxis axis_before_reshape(const Value& from, const Value& to, int to_axis) {
  const auto survives = [&](int axis) {
    if (!scale_axis(from, axis) || from.shape()[axis] == 1) return false;
    const Dim from_stride = stride_along(from, axis), to_stride = stride_along(to, to_axis);
    return divides(to_stride, from_stride) &&
           divides(from_stride * from.shape()[axis], to_stride * to.shape()[to_axis]);
  };
  if (const int axis = likely_channel_axis(from); survives(axis)) return axis;
  for (int axis = from.rank() - 1; axis >= 0; --axis) {
    if (survives(axis)) return axis;
  }
  return std::nullopt;
}

bool pads_with_a_constant(const Node& node) { return node.op().get<schema::Pad>().mode == schema::PadMode::constant; }

// Zero is the one value that every range holds.
bool is_constant_zero(const Value& value) { return value.is_constant() && value.constant().values<float>()[0] == 0; }

// Before a max-pool, a fill such as -inf is there to be passed over, and would ruin the range of any codes.
bool holds_a_fill(const Value& value) {
  const Node* node = value.producer();
  while (node != nullptr && (node->is<schema::Transpose>() || node->is<schema::Reshape>()))
    node = node->input().producer();
  return node != nullptr && node->is<schema::Pad>() && pads_with_a_constant(*node) && !is_constant_zero(node->input(1));
}

}  // namespace

ScaleAxis scale_axis(const Value& value, int axis) {
  return axis >= 0 && value.shape()[axis].is_constant() ? ScaleAxis(axis) : std::nullopt;
}

size_t moved_input_count(const Node& node) { return node.is<schema::Concat>() ? node.inputs().size() : 1; }

bool can_move_codes(const Node& node, ScaleAxis output_axis) {
  const auto moved = std::span(node.inputs()).first(std::min(moved_input_count(node), node.inputs().size()));
  const auto can_be_codes = [](const Value* x) {
    return x->type.element == ElementType::f32 && !x->is_constant() && x->shape().count() != 0;
  };
  if (!std::ranges::all_of(moved, can_be_codes)) return false;
  switch (node.op().primitive()) {
    case schema::Primitive::Reshape:
    case schema::Primitive::Transpose:
    case schema::Primitive::Slice: return true;
    case schema::Primitive::Resize: return node.inputs().size() == 2;  // with no weights, it only copies
    case schema::Primitive::Pool:
      return node.op().get<schema::Pool>().kind == schema::PoolKind::max && !holds_a_fill(node.input());
    case schema::Primitive::Concat:
      return output_axis == node.op().get<schema::Concat>().axis &&
             std::ranges::all_of(moved, [&](const Value* x) { return scale_axis(*x, *output_axis).has_value(); });
    case schema::Primitive::Pad: return !pads_with_a_constant(node) || is_constant_zero(node.input(1));
    default: return false;
  }
}

ScaleAxis input_scale_axis(const Node& node, ScaleAxis output_axis) {
  if (!output_axis) return std::nullopt;
  const Value& x = node.input();
  const int axis = *output_axis;
  const auto same_axis_if = [&](bool survives) { return survives ? scale_axis(x, axis) : std::nullopt; };
  switch (node.op().primitive()) {
    case schema::Primitive::Reshape: return axis_before_reshape(x, node.output(), axis);
    case schema::Primitive::Transpose: return node.op().get<schema::Transpose>().perm[axis];
    case schema::Primitive::Slice: return same_axis_if(node.dims()[axis].is_constant());
    case schema::Primitive::Resize: return same_axis_if(axis != node.op().get<schema::Resize>().axis);
    case schema::Primitive::Pool: return same_axis_if(axis == x.rank() - 1);
    case schema::Primitive::Pad:  // one fill must be every channel's zero
      return same_axis_if(!pads_with_a_constant(node) && node.dims()[axis] == 0 && node.dims()[x.rank() + axis] == 0);
    default: return axis;
  }
}

int64_t input_channel(const Node& node, int input_axis, int output_axis, int64_t output_channel) {
  if (node.is<schema::Reshape>()) {
    const int64_t repeats =
        stride_along(node.input(), input_axis).upper() / stride_along(node.output(), output_axis).upper();
    return output_channel / repeats % node.input().shape()[input_axis].upper();
  }
  if (node.is<schema::Slice>()) {
    const std::vector<int32_t> steps = node.op().get<schema::Slice>().step;
    return node.dims()[input_axis].upper() + output_channel * (steps.empty() ? 1 : steps[input_axis]);
  }
  return output_channel;
}

}  // namespace nopal
