// The sums of products of convolution and matmul. In float, each is one chain of fused multiply-adds over the weights'
// terms in order. On codes, each is the sum of (code - zero) * weight in int32.
#pragma once

#include "lib/primitives/definition.h"

namespace nopal::primitives {

// Either f32 and f32, or u8, i8 and a u8 zero point for each channel.
Fault check_factors(std::span<const TensorType> inputs);

// Several rows' sums for one output channel, so that the cost of finding a weight is shared among them.
class Products {
 public:
  static constexpr int most_rows = 64;
  static constexpr int64_t zero_row = -1;

  Products(const Evaluation& step, int rows) : inputs_(step.inputs), rows_(rows) {}

  // Adds `channels` terms: from each row, those from `first_channel` on; from the weights, in C order, those from
  // `first_weight` on. A row is its offset in the input, or zero_row.
  void add(const int64_t* rows, int64_t first_channel, int64_t first_weight, int64_t channels);

  float sum(int row) const;

 private:
  std::span<const Tensor* const> inputs_;
  int rows_;
  std::array<float, most_rows> float_sums_{};
  std::array<uint32_t, most_rows> integer_sums_{};  // unsigned, so that a hostile bundle only wraps around
};

}  // namespace nopal::primitives
