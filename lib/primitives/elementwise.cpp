#include "lib/primitives/epilogue.h"

namespace nopal::primitives {
namespace {

Fault infer_elementwise(const Inference& step) {
  if (!is_storable(step.inputs[0].element)) return "the input must be f32 or u8";
  step.outputs[0] = {ElementType::f32, step.inputs[0].shape};
  return nullptr;
}

Fault evaluate_elementwise(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    finish(step, index, load_number(x, broadcast_offset_of(x, index, y.rank)));
  });
  return nullptr;
}

}  // namespace

const Definition elementwise{.infer = infer_elementwise, .evaluate = evaluate_elementwise, .has_epilogue = true};

}  // namespace nopal::primitives
