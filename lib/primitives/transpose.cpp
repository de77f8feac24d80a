#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_transpose(const Inference& step) {
  const List perm = step.params<schema::Transpose>().perm();
  const Shape& x = step.inputs[0].shape;
  if (length(perm) != x.rank()) return "the permutation must list every axis once";
  Shape shape;
  std::array<bool, max_rank> is_listed{};
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = perm->Get(i);
    if (axis < 0 || axis >= x.rank() || is_listed[axis]) return "the permutation must list every axis once";
    is_listed[axis] = true;
    shape.push_back(x[axis]);
  }
  step.outputs[0] = {step.inputs[0].element, shape};
  return nullptr;
}

Fault evaluate_transpose(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  Tensor permuted = y;
  permuted.data = x.data;
  for (int axis = 0; axis < y.rank; ++axis)
    permuted.strides[axis] = x.strides[step.params<schema::Transpose>().perm()->Get(axis)];
  copy_elements(permuted, y);
  return nullptr;
}

}  // namespace

const Definition transpose{.infer = infer_transpose, .evaluate = evaluate_transpose};

}  // namespace nopal::primitives
