#include "lib/primitives/epilogue.h"
#include "lib/primitives/products.h"
#include "lib/primitives/window.h"

namespace nopal::primitives {
namespace {

static_assert(Window::padding == Products::zero_row);

Fault infer_conv(const Inference& step) {
  const auto& params = step.params<schema::Conv>();
  const Shape &x = step.inputs[0].shape, &weights = step.inputs[1].shape;
  if (x.rank() < 3 || weights.rank() != x.rank()) return "the input and the weights need one rank, of at least 3";
  if (const Fault fault = check_factors(step.inputs)) return fault;
  if (!weights.is_constant()) return "the weights need a fixed shape";
  if (params.groups() < 1 || weights[0].upper() % params.groups() != 0)
    return "the groups don't divide the output channels";
  if (weights.back() * params.groups() != x.back()) return "the input's channels don't match the weights";

  Window window(params, x.rank());
  for (int axis = 0; axis < window.rank; ++axis) window.size[axis] = weights[axis + 1].upper();
  step.outputs[0].element = ElementType::f32;
  return window.infer(x, weights[0], false, step.outputs[0].shape);
}

void convolve_pixels(const Evaluation& step, const Window& window, std::span<Index> pixels) {
  const Tensor &x = *step.inputs[0], &weights = *step.inputs[1];
  const int64_t channels = weights.columns();
  const int64_t outputs_in_group = weights.shape[0] / step.params<schema::Conv>().groups();
  const auto count = static_cast<int>(pixels.size());
  int64_t next_weight = 0;
  for (int64_t output = 0; output < weights.shape[0]; ++output) {
    Products products(step, count);
    for_each_index(window.size.data(), window.rank, [&](const Index& tap) {
      std::array<int64_t, Products::most_rows> rows;
      for (int i = 0; i < count; ++i) rows[i] = window.offset_in(x, pixels[i], tap);
      products.add(rows.data(), output / outputs_in_group * channels, next_weight, channels);
      next_weight += channels;
    });
    for (int i = 0; i < count; ++i) {
      pixels[i][x.rank - 1] = output;
      finish(step, pixels[i], products.sum(i));
    }
  }
}

Fault evaluate_conv(const Evaluation& step) {
  const Tensor& y = *step.outputs[0];
  Window window(step.params<schema::Conv>(), y.rank);
  for (int axis = 0; axis < window.rank; ++axis) window.size[axis] = step.inputs[1]->shape[axis + 1];

  std::array<Index, Products::most_rows> pixels;
  Index next{};
  for (bool more = true; more;) {
    size_t count = 0;
    for (; more && count < pixels.size(); more = advance(next, y.shape, y.rank - 1)) pixels[count++] = next;
    convolve_pixels(step, window, std::span(pixels).first(count));
  }
  return nullptr;
}

}  // namespace

const Definition conv{.infer = infer_conv,
                      .evaluate = evaluate_conv,
                      .least_inputs = 2,
                      .most_inputs = 3,
                      .has_epilogue = true,
                      .packed_input = 1};

}  // namespace nopal::primitives
