#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_cast(const Inference& step) {
  const uint8_t element = step.params<schema::Cast>().to();
  if (element >= element_type_count) return "the type is unknown";
  step.outputs[0] = {static_cast<ElementType>(element), step.inputs[0].shape};
  return nullptr;
}

Fault evaluate_cast(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  for_each_broadcast(std::array{&y, &x}, [&](const auto& at) { cast_element(x, at[1], y, at[0]); });
  return nullptr;
}

}  // namespace

const Definition cast{.infer = infer_cast, .evaluate = evaluate_cast};

}  // namespace nopal::primitives
