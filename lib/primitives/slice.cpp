#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_slice(const Inference& step) {
  const List steps = step.params<schema::Slice>().step();
  const Shape& x = step.inputs[0].shape;
  if (length(steps) != 0 && length(steps) != x.rank()) return "there must be a step for each axis";
  const Shape shape(step.dims.begin() + x.rank(), step.dims.end());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (entry(steps, axis, 1) == 0) return "a step is 0";
    const auto is_outside = [&](Dim index) { return index.upper() < 0 || (index - x[axis]).lower() >= 0; };
    const Dim first = step.dims[axis], last = first + (shape[axis] - 1) * entry(steps, axis, 1);
    if (shape[axis].lower() > 0 && (is_outside(first) || is_outside(last)))
      return "the slice reaches outside the input";
  }
  step.outputs[0] = {step.inputs[0].element, shape};
  return nullptr;
}

Fault evaluate_slice(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  Index first{};
  std::ranges::copy(step.dims.first(x.rank), first.begin());
  Tensor part = shifted(x, offset_of(x, first));
  for (int axis = 0; axis < x.rank; ++axis) {
    part.shape[axis] = y.shape[axis];
    if (y.shape[axis] > 1) part.strides[axis] *= entry(step.params<schema::Slice>().step(), axis, 1);
  }
  copy_elements(part, y);
  return nullptr;
}

}  // namespace

const Definition slice{.infer = infer_slice, .evaluate = evaluate_slice, .dims_for_each_axis = 2};

}  // namespace nopal::primitives
