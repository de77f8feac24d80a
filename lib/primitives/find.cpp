#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_find(const Inference& step) {
  const TensorType& mask = step.inputs[0];
  if (mask.element != ElementType::boolean || mask.shape.rank() != 1) return "the input must be a boolean vector";
  step.outputs[0] = {ElementType::i64, mask.shape};
  step.outputs[1] = {ElementType::i64, {}};
  return nullptr;
}

Fault evaluate_find(const Evaluation& step) {
  const int64_t length = step.inputs[0]->columns();
  const auto* mask = static_cast<const uint8_t*>(step.inputs[0]->data);
  auto* positions = static_cast<int64_t*>(step.outputs[0]->data);
  int64_t count = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (mask[i] != 0) positions[count++] = i;
  }
  std::fill(positions + count, positions + length, 0);
  element_at<int64_t>(*step.outputs[1], 0) = count;
  return nullptr;
}

}  // namespace

const Definition find_true{
    .infer = infer_find, .evaluate = evaluate_find, .count_outputs = [](const schema::Op&) { return 2; }};

}  // namespace nopal::primitives
