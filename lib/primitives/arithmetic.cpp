#include "lib/primitives/operations.h"

namespace nopal::primitives {
namespace {

Fault infer_arithmetic(const Inference& step) {
  const Operation operation = step.params<schema::Arithmetic>().operation();
  TensorType result = step.inputs[0];
  if (const Fault fault = check_operation(operation, result.element)) return fault;
  if (step.inputs[1].element != result.element) return "the inputs' types differ";
  if (!broadcast(result.shape, step.inputs[1].shape)) return "the shapes can't be broadcast together";
  if (is_comparison(operation)) result.element = ElementType::boolean;
  step.outputs[0] = result;
  return nullptr;
}

Fault evaluate_arithmetic(const Evaluation& step) {
  const Operation operation = step.params<schema::Arithmetic>().operation();
  const Tensor &a = *step.inputs[0], &b = *step.inputs[1], &y = *step.outputs[0];
  Fault fault = nullptr;
  for_each_broadcast(std::array{&y, &a, &b}, [&](const auto& at) {
    if (fault == nullptr) fault = operate(operation, {a, at[1]}, {b, at[2]}, {y, at[0]});
  });
  return fault;
}

}  // namespace

const Definition arithmetic{
    .infer = infer_arithmetic, .evaluate = evaluate_arithmetic, .least_inputs = 2, .most_inputs = 2};

}  // namespace nopal::primitives
