#include "lib/primitives/operations.h"

namespace nopal::primitives {
namespace {

Fault infer_scan(const Inference& step) {
  const auto& params = step.params<schema::Scan>();
  if (params.axis() < 0 || params.axis() >= step.inputs[0].shape.rank()) return "the input has no such axis";
  step.outputs[0] = step.inputs[0];
  return check_operation(params.operation(), step.inputs[0].element);
}

Fault evaluate_scan(const Evaluation& step) {
  const auto& params = step.params<schema::Scan>();
  const Tensor& y = *step.outputs[0];
  copy_elements(*step.inputs[0], y);
  Fault fault = nullptr;
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    if (fault != nullptr || index[params.axis()] == 0) return;
    const Element own{y, offset_of(y, index)};
    fault = operate(params.operation(), {y, own.offset - y.strides[params.axis()]}, own, own);
  });
  return fault;
}

}  // namespace

const Definition scan{.infer = infer_scan, .evaluate = evaluate_scan};

}  // namespace nopal::primitives
