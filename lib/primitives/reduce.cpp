// The elements are joined in C order. When the last axis is among those reduced, they go in turn into
// math::reduction_lanes partial results, as they would in a vector register.
#include <limits>

#include "lib/primitives/epilogue.h"

namespace nopal::primitives {
namespace {

using schema::ReduceKind;

Fault infer_reduce(const Inference& step) {
  const auto& params = step.params<schema::Reduce>();
  if (params.kind() > ReduceKind::MAX) return "the kind of reduction is unknown";
  if (!is_storable(step.inputs[0].element)) return "the input must be f32 or u8";
  Shape shape = step.inputs[0].shape;
  for (int i = 0, previous = -1; i < length(params.axes()); ++i) {
    const int axis = params.axes()->Get(i);
    if (axis <= previous || axis >= shape.rank()) return "the axes must be the input's, in ascending order";
    shape[axis] = 1;
    previous = axis;
  }
  step.outputs[0] = {ElementType::f32, shape};
  return nullptr;
}

float neutral_for(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::max: return -std::numeric_limits<float>::infinity();
    case ReduceKind::min: return std::numeric_limits<float>::infinity();
    case ReduceKind::product: return 1;
    default: return 0;
  }
}

float join(ReduceKind kind, float total, float next) {
  switch (kind) {
    case ReduceKind::max: return math::at_least(total, next);
    case ReduceKind::min: return math::at_most(total, next);
    case ReduceKind::product: return total * next;
    default: return total + next;
  }
}

float reduce_all(ReduceKind kind, const Tensor& part, bool in_lanes) {
  std::array<float, math::reduction_lanes> lanes;
  lanes.fill(neutral_for(kind));
  int64_t count = 0;
  for_each_index(part.shape, part.rank, [&](const Index& index) {
    float& lane = lanes[in_lanes ? count % math::reduction_lanes : 0];
    lane = join(kind, lane, load_number(part, offset_of(part, index)));
    ++count;
  });
  const float total = in_lanes ? math::join_lanes(lanes, [&](float a, float b) { return join(kind, a, b); }) : lanes[0];
  return kind == ReduceKind::mean ? total / static_cast<float>(count) : total;
}

Fault evaluate_reduce(const Evaluation& step) {
  const auto& params = step.params<schema::Reduce>();
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  const int axes = length(params.axes());
  const bool reduces_last = axes > 0 && params.axes()->Get(axes - 1) == x.rank - 1;

  Tensor part = x;
  for (int axis = 0; axis < x.rank; ++axis) part.shape[axis] = y.shape[axis] == x.shape[axis] ? 1 : x.shape[axis];
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    element_at<float>(y, offset_of(y, index)) =
        reduce_all(params.kind(), shifted(part, offset_of(x, index)), reduces_last);
  });
  return nullptr;
}

}  // namespace

const Definition reduce{.infer = infer_reduce, .evaluate = evaluate_reduce};

}  // namespace nopal::primitives
