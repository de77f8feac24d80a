// A convolution or matmul on integers whose sums are scaled block by block. See ScaledLayer in the schema.
#include <algorithm>

#include "lib/primitives/epilogue.h"
#include "lib/primitives/nibbles.h"
#include "lib/primitives/rounding.h"
#include "lib/primitives/window.h"

namespace nopal::primitives {
namespace {

using math::CodeScale;
using schema::Rounding;

Fault check_scaled_operands(const Inference& step) {
  using enum ElementType;
  const auto& params = step.params<schema::ScaledLayer>();
  const TensorType &x = step.inputs[0], &weights = step.inputs[1], &scales = step.inputs[2], &zeros = step.inputs[3];
  if (weights.element != u8 && weights.element != u4) return "the weights must be u8 or u4";
  if (params.rounding() > Rounding::MAX) return "the rounding is unknown";
  const bool rounds = params.rounding() != Rounding::none;
  if (x.element != (rounds ? f32 : u8)) return "the input must be u8, or else f32 with a rounding";
  if (params.block() < 0) return "the block is negative";

  const int64_t terms = weights.shape.count(1, weights.shape.rank()).upper();
  const Shape blocks{params.block() > 0 ? divide_up(terms, params.block()) : 1, weights.shape[0]};
  if (scales.element != f32 || scales.shape != blocks) return "there must be an f32 scale for each block and output";
  if (zeros.element != u8 || (zeros.shape != blocks && zeros.shape.rank() != 0))
    return "there must be one u8 zero point, or one for each scale";
  const TensorType& last = step.inputs[4];
  if (rounds) return last.element == f32 && last.shape == Shape{blocks[1]} ? nullptr : "each output needs an f32 total";
  return last.element == u8 && last.shape == Shape{x.shape.back()} ? nullptr : "each channel needs a u8 padding";
}

Fault infer_scaled_layer(const Inference& step) {
  const auto& params = step.params<schema::ScaledLayer>();
  const Shape &x = step.inputs[0].shape, &weights = step.inputs[1].shape;
  if (x.rank() < 2 || (weights.rank() != 2 && weights.rank() != x.rank()))
    return "the input needs two axes or more, and the weights two or as many";
  if (!weights.is_constant() || weights.count() == 0) return "the weights need a fixed shape that is not empty";
  if (const Fault fault = check_scaled_operands(step)) return fault;
  if (params.groups() < 1 || weights[0].upper() % params.groups() != 0)
    return "the groups don't divide the output channels";
  if (weights.back() * params.groups() != x.back()) return "the input's channels don't match the weights";

  step.outputs[0] = {ElementType::f32, x};
  step.outputs[0].shape[x.rank() - 1] = weights[0];
  if (weights.rank() == 2) return nullptr;
  Window window(params, x.rank());
  for (int axis = 0; axis < window.rank; ++axis) window.size[axis] = weights[axis + 1].upper();
  return window.infer(x, weights[0], false, step.outputs[0].shape);
}

class ScaledSums {
 public:
  static constexpr int64_t most_outputs = 64;  // that share the cost of finding and rounding a term

  explicit ScaledSums(const Evaluation& step)
      : step_(step),
        params_(step.params<schema::ScaledLayer>()),
        x_(*step.inputs[0]),
        weights_(*step.inputs[1]),
        window_(params_, weights_.rank),
        terms_(weights_.count(1, weights_.rank)),
        block_(params_.block() > 0 ? params_.block() : terms_) {
    for (int axis = 0; axis < window_.rank; ++axis) window_.size[axis] = weights_.shape[axis + 1];
    if (params_.rounding() == Rounding::tensor) codes_ = spanning_rows(0, x_.rows());
  }

  // The pixels must come in order.
  void compute(const Index& pixel) {
    if (params_.rounding() == Rounding::sample && pixel[0] != pixel_[0]) {
      const int64_t rows = x_.count(1, x_.rank - 1);
      codes_ = spanning_rows(pixel[0] * rows, rows);
    }
    pixel_ = pixel;
    const int64_t outputs = weights_.shape[0] / params_.groups();
    for (group_ = 0; group_ < params_.groups(); ++group_) {
      if (params_.rounding() == Rounding::row) {
        const auto [below, above] = reach_of_terms(0, terms_);
        codes_ = CodeScale::spanning(below, above);
      }
      for (int64_t first = 0; first < outputs; first += most_outputs)
        compute_outputs(group_ * outputs + first, std::min(outputs - first, most_outputs));
    }
  }

 private:
  void compute_outputs(int64_t first, int64_t count) {
    const Tensor &scales = *step_.inputs[2], &zeros = *step_.inputs[3];
    std::array<int64_t, most_outputs> offsets;
    for (int64_t i = 0; i < count; ++i) offsets[i] = weights_of_output(first + i);
    std::array<float, most_outputs> results{};
    for (int64_t i = 0; i < count && params_.rounding() != Rounding::none; ++i) {
      const float middle = params_.rounding() == Rounding::block ? 0 : codes_.middle_value();
      results[i] = element_at<float>(*step_.inputs[4], first + i) * middle;
    }
    for (int64_t block = 0; block * block_ < terms_; ++block) {
      const int64_t start = block * block_, end = std::min(start + block_, terms_);
      if (params_.rounding() == Rounding::block) {
        const auto [below, above] = reach_of_terms(start, end);
        codes_ = CodeScale::symmetric(std::max(above, below));
      }
      std::array<uint32_t, most_outputs> sums{};  // unsigned, so that a hostile bundle only wraps around
      uint32_t sum_of_terms = 0;
      for (int64_t term = start; term < end; ++term) {
        const auto factor = static_cast<uint32_t>(code_of(term) - math::middle_code);
        sum_of_terms += factor;
        const int64_t offset = weights_of_term(term);
        for (int64_t i = 0; i < count; ++i) sums[i] += factor * weight_at(offsets[i] + offset);
      }
      for (int64_t i = 0; i < count; ++i) {
        const Index place{block, first + i};
        const auto sum =
            static_cast<int32_t>(sums[i] - sum_of_terms * element_at<uint8_t>(zeros, offset_of(zeros, place)));
        const float scale = element_at<float>(scales, offset_of(scales, place)) * codes_.scale;
        results[i] = math::fma(math::to_float(sum), scale, results[i]);
      }
    }
    Index index = pixel_;
    for (int64_t i = 0; i < count; ++i) {
      index[x_.rank - 1] = first + i;
      finish(step_, index, results[i]);
    }
  }

  // A weight lies at the sum of these two.
  int64_t weights_of_output(int64_t output) const {
    return weights_.packing ? weights_.packing.output_offset(output, weights_.shape[0], terms_)
                            : output * weights_.strides[0];
  }
  int64_t weights_of_term(int64_t term) const {
    return weights_.packing ? weights_.packing.term_offset(term)
                            : term / weights_.columns() * weights_.pitch() + term % weights_.columns();
  }

  uint32_t weight_at(int64_t offset) const {
    if (weights_.element == ElementType::u8) return element_at<uint8_t>(weights_, offset);
    const auto [byte, shift] = weights_.packing ? nibble_place(offset) : NibblePlace{offset, 0};
    return element_at<uint8_t>(weights_, byte) >> shift & 15;
  }

  int64_t channel_of(int64_t term) const { return group_ * weights_.columns() + term % weights_.columns(); }

  // In x, or Window::padding.
  int64_t offset_of_term(int64_t term) const {
    Index tap{};
    int64_t rest = term / weights_.columns();
    for (int axis = window_.rank - 1; axis >= 0; rest /= window_.size[axis--]) tap[axis] = rest % window_.size[axis];
    const int64_t pixel = window_.rank > 0 ? window_.offset_in(x_, pixel_, tap) : offset_of(x_, pixel_);
    return pixel == Window::padding ? pixel : pixel + channel_of(term);
  }

  float number_of(int64_t term) const {
    const int64_t offset = offset_of_term(term);
    return offset == Window::padding ? 0 : element_at<float>(x_, offset);
  }

  int code_of(int64_t term) const {
    if (params_.rounding() != Rounding::none) {
      const float code = codes_.code(number_of(term));
      return static_cast<int>(math::round_to_even(code > 0 ? math::at_most(code, 255.0F) : 0));
    }
    const int64_t offset = offset_of_term(term);
    return offset == Window::padding ? element_at<uint8_t>(*step_.inputs[4], channel_of(term))
                                     : element_at<uint8_t>(x_, offset);
  }

  math::Reach<float> reach_of_terms(int64_t first, int64_t end) const {
    math::Reach<float> reach;
    for (int64_t term = first; term < end; ++term) reach.include(number_of(term));
    return reach;
  }

  CodeScale spanning_rows(int64_t first, int64_t count) const {
    math::Reach<float> reach;
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t column = 0; column < x_.columns(); ++column)
        reach.include(element_at<float>(x_, row * x_.pitch() + column));
    }
    return CodeScale::spanning(reach.below, reach.above);
  }

  const Evaluation& step_;
  const schema::ScaledLayer& params_;
  const Tensor &x_, &weights_;
  Window window_;
  int64_t terms_, block_;
  Index pixel_{-1};
  int64_t group_ = 0;
  CodeScale codes_;
};

Fault evaluate_scaled_layer(const Evaluation& step) {
  const Tensor& y = *step.outputs[0];
  ScaledSums sums(step);
  for_each_index(y.shape, y.rank - 1, [&](const Index& pixel) { sums.compute(pixel); });
  return nullptr;
}

}  // namespace

const Definition scaled_layer{.infer = infer_scaled_layer,
                              .evaluate = evaluate_scaled_layer,
                              .least_inputs = 5,
                              .most_inputs = 5,
                              .has_epilogue = true,
                              .packed_input = 1};

}  // namespace nopal::primitives
