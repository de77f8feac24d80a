#include "lib/primitives/epilogue.h"

namespace nopal::primitives {

void finish(const Evaluation& step, const Index& index, float result) {
  const Tensor& output = *step.outputs[0];
  auto next_operand = step.inputs.end() - operand_count(step.stages);
  for (const Function function : step.stages) {
    std::array<float, 2> operands{};
    for (int i = 0; i < operand_count(function); ++i) {
      const Tensor& operand = **next_operand++;
      operands[i] = load_number(operand, broadcast_offset_of(operand, index, output.rank));
    }
    math::with_function<float>(function, [&](auto apply) { result = apply(result, operands[0], operands[1]); });
  }
  if (output.element == ElementType::f32) {
    element_at<float>(output, offset_of(output, index)) = result;
  } else {
    const float saturated = result > 0 ? math::at_most(result, 255.0F) : 0;
    element_at<uint8_t>(output, offset_of(output, index)) = static_cast<uint8_t>(math::round_to_even(saturated));
  }
}

}  // namespace nopal::primitives
