#include "lib/primitives/indexing.h"
#include "lib/primitives/operations.h"

namespace nopal::primitives {
namespace {

Fault infer_scatter(const Inference& step) {
  const auto& params = step.params<schema::Scatter>();
  const TensorType &x = step.inputs[0], &updates = step.inputs[1];
  Shape indexed;
  if (const Fault fault = infer_indexed(x.shape, params.axis(), step.inputs.subspan(2), indexed)) return fault;
  if (updates.element != x.element) return "the updates' type is not the input's";
  if (updates.shape != indexed) return "the updates' shape is not what the indices select";
  step.outputs[0] = x;
  return check_operation(params.operation(), x.element);
}

Fault evaluate_scatter(const Evaluation& step) {
  const auto& params = step.params<schema::Scatter>();
  const Tensor &updates = *step.inputs[1], &y = *step.outputs[0];
  copy_elements(*step.inputs[0], y);
  return IndexedBlocks(y, params.axis(), step.inputs.subspan(2), updates)
      .for_each([&](const Tensor& to, const Tensor& from) {
        Fault fault = nullptr;
        if (params.operation() == Operation::replace) {
          copy_elements(from, to);
          return fault;
        }
        for_each_broadcast(std::array{&to, &from}, [&](const auto& at) {
          if (fault == nullptr) fault = operate(params.operation(), {to, at[0]}, {from, at[1]}, {to, at[0]});
        });
        return fault;
      });
}

}  // namespace

const Definition scatter{
    .infer = infer_scatter, .evaluate = evaluate_scatter, .least_inputs = 3, .most_inputs = 2 + max_rank};

}  // namespace nopal::primitives
