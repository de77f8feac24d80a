#include <numeric>

#include "lib/primitives/operations.h"

namespace nopal::primitives {
namespace {

Fault infer_top_k(const Inference& step) {
  Shape shape = step.inputs[0].shape;
  if (step.dims.size() != 1 || shape.rank() == 0) return "there must be one dim, and an axis to choose from";
  if ((step.dims[0] - shape.back()).lower() > 0) return "k is more than there are to choose from";
  shape[shape.rank() - 1] = step.dims[0];
  step.outputs[0] = {ElementType::i64, shape};
  return nullptr;
}

// The output's row is itself the heap of the best so far, with the worst of them on top.
Fault evaluate_top_k(const Evaluation& step) {
  const bool smallest = step.params<schema::TopK>().smallest();
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  for (int64_t row = 0; row < y.rows(); ++row) {
    const auto precedes = [&](int64_t i, int64_t j) {
      const Element a{x, row * x.pitch() + (smallest ? i : j)}, b{x, row * x.pitch() + (smallest ? j : i)};
      return is_less(a, b) || (!is_less(b, a) && i < j);
    };
    const std::span best(&element_at<int64_t>(y, row * y.pitch()), y.columns());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, precedes);
    for (int64_t next = y.columns(); next < x.columns(); ++next) {
      if (!precedes(next, best.front())) continue;
      std::ranges::pop_heap(best, precedes);
      best.back() = next;
      std::ranges::push_heap(best, precedes);
    }
    std::ranges::sort_heap(best, precedes);
  }
  return nullptr;
}

}  // namespace

const Definition top_k{.infer = infer_top_k, .evaluate = evaluate_top_k, .dims_for_each_axis = any_dims};

}  // namespace nopal::primitives
