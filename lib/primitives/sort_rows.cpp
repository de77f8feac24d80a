#include <numeric>

#include "lib/primitives/heap.h"
#include "lib/primitives/operations.h"

namespace nopal::primitives {
namespace {

Fault infer_sort_rows(const Inference& step) {
  if (step.inputs[0].shape.rank() != 2) return "the input must be a matrix";
  step.outputs[0] = {ElementType::i64, {step.inputs[0].shape[0]}};
  return nullptr;
}

Fault evaluate_sort_rows(const Evaluation& step) {
  const Tensor& x = *step.inputs[0];
  const auto follows = [&](int64_t i, int64_t j) {
    for (int64_t column = 0; column < x.columns(); ++column) {
      const Element a{x, i * x.pitch() + column}, b{x, j * x.pitch() + column};
      if (is_less(b, a)) return true;
      if (is_less(a, b)) return false;
    }
    return i > j;
  };
  const std::span order(static_cast<int64_t*>(step.outputs[0]->data), x.rows());
  std::iota(order.begin(), order.end(), 0);
  for (PositionHeap heap(order.data(), x.rows(), follows); !heap.empty();) heap.pop();
  return nullptr;
}

}  // namespace

const Definition sort_rows{.infer = infer_sort_rows, .evaluate = evaluate_sort_rows};

}  // namespace nopal::primitives
