#include <limits>

#include "lib/primitives/epilogue.h"
#include "lib/primitives/window.h"

namespace nopal::primitives {
namespace {

Window pool_window(const schema::Pool& params, int input_rank) {
  Window window(params, input_rank);
  for (int axis = 0; axis < window.rank; ++axis) window.size[axis] = entry(params.window(), axis, 0);
  return window;
}

Fault infer_pool(const Inference& step) {
  const auto& params = step.params<schema::Pool>();
  const TensorType& x = step.inputs[0];
  if (params.kind() > schema::PoolKind::MAX) return "the kind of pooling is unknown";
  if (x.shape.rank() < 3 || length(params.window()) != x.shape.rank() - 2)
    return "the window must cover the spatial axes";
  const bool is_max = params.kind() == schema::PoolKind::max;
  if (!is_max && !is_storable(x.element)) return "the input must be f32 or u8";
  step.outputs[0].element = is_max ? x.element : ElementType::f32;
  return pool_window(params, x.shape.rank()).infer(x.shape, x.shape.back(), params.ceil(), step.outputs[0].shape);
}

// NaN is passed over.
double maximum_in_window(const Window& window, const Tensor& x, const Index& index) {
  double maximum = -std::numeric_limits<double>::infinity();
  for_each_index(window.size.data(), window.rank, [&](const Index& tap) {
    const int64_t pixel = window.offset_in(x, index, tap);
    if (pixel != Window::padding) maximum = math::at_least(maximum, load_real(x, pixel + index[x.rank - 1]));
  });
  return maximum;
}

float average_in_window(const Window& window, const Tensor& x, const Index& index, bool count_padding) {
  float sum = 0;
  int64_t count = 0;
  for_each_index(window.size.data(), window.rank, [&](const Index& tap) {
    const int64_t pixel = window.offset_in(x, index, tap);
    if (pixel != Window::padding) sum += load_number(x, pixel + index[x.rank - 1]);
    bool overhangs = false;
    for (int axis = 0; axis < window.rank; ++axis) {
      overhangs |= window.position(axis, index, tap) >= x.shape[axis + 1] + window.after[axis];
    }
    if (count_padding ? !overhangs : pixel != Window::padding) ++count;
  });
  return sum / static_cast<float>(count);
}

Fault evaluate_pool(const Evaluation& step) {
  const auto& params = step.params<schema::Pool>();
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  const Window window = pool_window(params, x.rank);
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    store_real(y, offset_of(y, index),
               params.kind() == schema::PoolKind::max ? maximum_in_window(window, x, index)
                                                      : average_in_window(window, x, index, params.count_padding()));
  });
  return nullptr;
}

}  // namespace

const Definition pool{.infer = infer_pool, .evaluate = evaluate_pool};

}  // namespace nopal::primitives
