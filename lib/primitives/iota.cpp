#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_iota(const Inference& step) {
  if (step.dims.size() != 2) return "the dims must be the count and the start";
  if (step.inputs[0].element != ElementType::i64 || step.inputs[0].shape.rank() != 0)
    return "the step must be an i64 scalar";
  step.outputs[0] = {ElementType::i64, {step.dims[0]}};
  return nullptr;
}

Fault evaluate_iota(const Evaluation& step) {
  const uint64_t start = step.dims[1], stride = element_at<int64_t>(*step.inputs[0], 0);  // unsigned, to wrap around
  for (int64_t i = 0; i < step.dims[0]; ++i)
    element_at<int64_t>(*step.outputs[0], i) = static_cast<int64_t>(start + i * stride);
  return nullptr;
}

}  // namespace

const Definition iota{.infer = infer_iota, .evaluate = evaluate_iota, .dims_for_each_axis = any_dims};

}  // namespace nopal::primitives
