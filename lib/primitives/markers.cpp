// A marker has only a shape rule here: its meaning is where the executor goes next.
#include <algorithm>

#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

bool is_scalar_of(const TensorType& tensor, ElementType element) {
  return tensor.element == element && tensor.shape.rank() == 0;
}

// One more than the two counts, or 0 if they are impossible.
int one_and(int64_t first, int64_t second) {
  return first < 0 || second < 0 || first + second >= INT_MAX ? 0 : static_cast<int>(1 + first + second);
}

Fault infer_branch(const Inference& step) {
  step.outputs[0] = {ElementType::boolean, {}};
  return is_scalar_of(step.inputs[0], ElementType::boolean) ? nullptr : "the condition must be a boolean scalar";
}

Fault infer_end_if(const Inference& step) {
  if (step.inputs.size() != 1 + step.outputs.size()) return "the number of inputs is wrong";
  std::ranges::copy(step.inputs.subspan(1), step.outputs.begin());
  return nullptr;
}

// What both ends of a loop have: a number and a condition, then the carried tensors, and one more for each other
// output.
Fault infer_carried(const Inference& step, int carried) {
  if (step.inputs.size() != 1 + step.outputs.size()) return "the number of inputs is wrong";
  if (step.dims.size() != 1 || step.dims[0].upper() < 0) return "the dims must be the bound on the iterations";
  if (!is_scalar_of(step.inputs[0], ElementType::i64)) return "the number of iterations must be an i64 scalar";
  if (!is_scalar_of(step.inputs[1], ElementType::boolean)) return "the condition must be a boolean scalar";
  step.outputs[0] = step.inputs[0];
  std::ranges::copy(step.inputs.subspan(2, carried), step.outputs.begin() + 1);
  return nullptr;
}

Fault infer_loop(const Inference& step) {
  const int carried = step.params<schema::Loop>().carried();
  if (const Fault fault = infer_carried(step, carried)) return fault;
  for (size_t i = 1 + carried; i < step.outputs.size(); ++i) {
    const auto& [element, shape] = step.inputs[i + 1];
    if (shape.rank() == 0) return "a scanned tensor has no axes";
    const Dim excess = shape[0] - step.dims[0];
    if (excess.lower() > 0 || excess.upper() < 0) return "the scanned tensors' lengths differ";
    step.outputs[i] = {element, {shape.begin() + 1, shape.end()}};
  }
  return nullptr;
}

Fault infer_end_loop(const Inference& step) {
  const int carried = step.params<schema::EndLoop>().carried();
  if (const Fault fault = infer_carried(step, carried)) return fault;
  for (size_t i = 1 + carried; i < step.outputs.size(); ++i) {
    const auto& [element, shape] = step.inputs[i + 1];
    if (shape.rank() == max_rank) return "a stack would have more than 8 axes";
    step.outputs[i] = {element, {step.dims[0]}};
    for (const Dim size : shape) step.outputs[i].shape.push_back(size);
  }
  return nullptr;
}

Fault evaluate_marker(const Evaluation& /*step*/) { return "a marker can't run apart from its block"; }

}  // namespace

const Definition begin_if{.infer = infer_branch, .evaluate = evaluate_marker};
const Definition begin_else{.infer = infer_branch, .evaluate = evaluate_marker, .most_inputs = any_inputs};
const Definition end_if{.infer = infer_end_if,
                        .evaluate = evaluate_marker,
                        .most_inputs = any_inputs,
                        .count_outputs = [](const schema::Op& op) { return op.primitive_as_EndIf()->results(); }};
const Definition begin_loop{.infer = infer_loop,
                            .evaluate = evaluate_marker,
                            .most_inputs = any_inputs,
                            .dims_for_each_axis = any_dims,
                            .count_outputs = [](const schema::Op& op) {
                              return one_and(op.primitive_as_Loop()->carried(), op.primitive_as_Loop()->scanned());
                            }};
const Definition end_loop{.infer = infer_end_loop,
                          .evaluate = evaluate_marker,
                          .most_inputs = any_inputs,
                          .dims_for_each_axis = any_dims,
                          .count_outputs = [](const schema::Op& op) {
                            return one_and(op.primitive_as_EndLoop()->carried(), op.primitive_as_EndLoop()->stacked());
                          }};

}  // namespace nopal::primitives
