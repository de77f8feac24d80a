#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_broadcast(const Inference& step) {
  if (step.dims.size() > max_rank) return "the new shape has more than 8 axes";
  const Shape shape(step.dims.begin(), step.dims.end());
  const Shape& x = step.inputs[0].shape;
  if (x.rank() > shape.rank()) return "the input has more axes than the new shape";
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim excess = shape[shape.rank() - x.rank() + axis] - x[axis];
    if (x[axis] != 1 && (excess.lower() > 0 || excess.upper() < 0)) return "the input can't be broadcast to the shape";
  }
  step.outputs[0] = {step.inputs[0].element, shape};
  return nullptr;
}

Fault evaluate_broadcast(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  Tensor repeated = y;
  repeated.data = x.data;
  for (int axis = 0; axis < y.rank; ++axis) repeated.strides[axis] = x.broadcast_stride(axis, y.rank);
  copy_elements(repeated, y);
  return nullptr;
}

}  // namespace

const Definition broadcast_to{.infer = infer_broadcast, .evaluate = evaluate_broadcast, .dims_for_each_axis = any_dims};

}  // namespace nopal::primitives
