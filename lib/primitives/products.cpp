#include "lib/primitives/products.h"

namespace nopal::primitives {
namespace {

int64_t offset_of_weight(const Tensor& weights, int64_t number) {
  if (!weights.packing) return number / weights.columns() * weights.pitch() + number % weights.columns();
  const int64_t terms = weights.count(1, weights.rank);
  return weights.packing.output_offset(number / terms, weights.shape[0], terms) +
         weights.packing.term_offset(number % terms);
}

}  // namespace

Fault check_factors(std::span<const TensorType> inputs) {
  using enum ElementType;
  if (inputs.size() == 2)
    return inputs[0].element == f32 && (inputs[1].element == f32 || inputs[1].element == f16)
               ? nullptr
               : "both factors must be f32, or else codes with zero points";
  if (inputs[0].element != u8 || inputs[1].element != i8)
    return "with zero points, the input must be u8 and the weights i8";
  if (inputs[2].element != u8 || inputs[2].shape != Shape{inputs[0].shape.back()})
    return "there must be a u8 zero point for each channel";
  return nullptr;
}

void Products::add(const int64_t* rows, int64_t first_channel, int64_t first_weight, int64_t channels) {
  const Tensor &x = *inputs_[0], &weights = *inputs_[1];
  for (int64_t i = 0; i < channels; ++i) {
    const int64_t channel = first_channel + i, at = offset_of_weight(weights, first_weight + i);
    if (x.element == ElementType::f32) {
      const float weight = weights.element == ElementType::f16 ? half_to_float(element_at<uint16_t>(weights, at))
                                                               : element_at<float>(weights, at);
      for (int row = 0; row < rows_; ++row) {
        const float value = rows[row] == zero_row ? 0 : element_at<float>(x, rows[row] + channel);
        float_sums_[row] = math::fma(value, weight, float_sums_[row]);
      }
    } else {
      const int8_t weight = element_at<int8_t>(weights, at);
      const uint8_t zero = element_at<uint8_t>(*inputs_[2], channel);
      for (int row = 0; row < rows_; ++row) {
        if (rows[row] != zero_row) integer_sums_[row] += (element_at<uint8_t>(x, rows[row] + channel) - zero) * weight;
      }
    }
  }
}

float Products::sum(int row) const {
  if (inputs_[0]->element == ElementType::f32) return float_sums_[row];
  return static_cast<float>(static_cast<int32_t>(integer_sums_[row]));
}

}  // namespace nopal::primitives
