#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_select(const Inference& step) {
  TensorType result = step.inputs[1];
  if (step.inputs[0].element != ElementType::boolean) return "the condition must be boolean";
  if (step.inputs[2].element != result.element) return "the alternatives' types differ";
  if (!broadcast(result.shape, step.inputs[0].shape) || !broadcast(result.shape, step.inputs[2].shape)) {
    return "the shapes can't be broadcast together";
  }
  step.outputs[0] = result;
  return nullptr;
}

Fault evaluate_select(const Evaluation& step) {
  const Tensor& y = *step.outputs[0];
  const std::array tensors{&y, step.inputs[0], step.inputs[1], step.inputs[2]};
  for_each_broadcast(tensors, [&](const auto& at) {
    const size_t chosen = element_at<uint8_t>(*tensors[1], at[1]) != 0 ? 2 : 3;
    copy_element(*tensors[chosen], at[chosen], y, at[0]);
  });
  return nullptr;
}

}  // namespace

const Definition select{.infer = infer_select, .evaluate = evaluate_select, .least_inputs = 3, .most_inputs = 3};

}  // namespace nopal::primitives
