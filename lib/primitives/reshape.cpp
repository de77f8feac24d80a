#include <cstring>

#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_reshape(const Inference& step) {
  if (step.dims.size() > max_rank) return "the new shape has more than 8 axes";
  const Shape shape(step.dims.begin(), step.dims.end());
  const Dim excess = shape.count() - step.inputs[0].shape.count();
  if (excess.lower() > 0 || excess.upper() < 0) return "the new shape has another number of elements";
  step.outputs[0] = {step.inputs[0].element, shape};
  return nullptr;
}

// Copies the longest runs that lie within a row on both sides.
Fault evaluate_reshape(const Evaluation& step) {
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  const auto address = [](const Tensor& tensor, int64_t number) {
    return shifted(tensor, number / tensor.columns() * tensor.pitch() + number % tensor.columns()).data;
  };
  for (int64_t done = 0, count = y.count(); done < count;) {
    const int64_t run = std::min(x.columns() - done % x.columns(), y.columns() - done % y.columns());
    std::memmove(address(y, done), address(x, done), run * size_of(y.element));
    done += run;
  }
  return nullptr;
}

}  // namespace

const Definition reshape{.infer = infer_reshape, .evaluate = evaluate_reshape, .dims_for_each_axis = any_dims};

}  // namespace nopal::primitives
