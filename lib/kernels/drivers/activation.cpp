// `stages` for what most often follows a layer: an activation, and perhaps the affine map to its codes. Each operand is
// one f32, or one for each channel. With the stages known, nothing is left to decide inside the loop.
#include "lib/kernels/activations.h"
#include "lib/kernels/common/chain.h"
#include "lib/kernels/common/shuffle.h"
#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

class ChannelOperand {
 public:
  ChannelOperand(const Tensor* tensor, float absent, int64_t first_column) : scalar_(absent) {
    if (tensor == nullptr) return;
    scalar_ = *data_of<float>(*tensor);
    if (tensor->columns() > 1) values_ = data_of<float>(*tensor) + first_column;
  }

  NOPAL_INLINE Floats at(int64_t column, int64_t count) const {
    return values_ != nullptr ? load_numbers(values_ + column, count) : splat(scalar_);
  }

 private:
  const float* values_ = nullptr;
  float scalar_;
};

template <Function Activation>
NOPAL_INLINE Floats activated(Floats x, Floats operand) {
  math::with_function<Floats>(Activation,
                              [&](auto apply) __attribute__((always_inline)) { x = apply(x, operand, operand); });
  return x;
}

template <int Rows>
NOPAL_INLINE void store_rows(uint8_t* const (&rows)[Rows], const Floats (&x)[Rows], int64_t column, int64_t count,
                             bool as_codes) {
  NOPAL_UNROLL
  for (int i = 0; i < Rows; ++i) {
    if (as_codes)
      store_numbers(rows[i] + column, {x[i]}, count);
    else
      store_numbers(reinterpret_cast<float*>(rows[i]) + column, {x[i]}, count);
  }
}

// A few rows go at once, to hide the function's latency. Those beyond the block repeat its last.
template <Function Activation>
[[gnu::noinline]] void activate_block(const Chain& chain, const ChainBlock& __restrict block) {
  constexpr int together = 4;
  constexpr int own = operand_count(Activation);
  const auto operand = [&](int number, bool is_there, float absent) {
    return ChannelOperand(is_there ? chain.operands[number] : nullptr, absent, block.columns.first);
  };
  const ChannelOperand slope = operand(0, own > 0, 0), scale = operand(own, chain.stage_count > 1, 1),
                       bias = operand(own + 1, chain.stage_count > 1, -0.0F);  // which changes no number
  const Tensor& y = *chain.output;
  const int64_t bytes = size_of(y.element), pitch = y.pitch() * bytes;
  uint8_t* corner = data_of<uint8_t>(y) + block.rows.first * pitch + block.columns.first * bytes;

  for (int64_t row = 0; row < block.rows.count; row += together) {
    const float* from[together];
    uint8_t* to[together];
    NOPAL_UNROLL
    for (int i = 0; i < together; ++i) {
      const int64_t at = smaller(row + i, block.rows.count - 1);
      from[i] = block.values + at * (block.values_pitch / int64_t{sizeof(float)});
      to[i] = corner + at * pitch;
    }
    for (int64_t column = 0; column < block.columns.count; column += lanes) {
      const int64_t count = smaller(block.columns.count - column, lanes);
      const Floats a = slope.at(column, count), factor = scale.at(column, count), shift = bias.at(column, count);
      Floats x[together];
      NOPAL_UNROLL
      for (int i = 0; i < together; ++i)
        x[i] = math::fma(activated<Activation>(load_numbers(from[i] + column, count), a), factor, shift);
      store_rows(to, x, column, count, bytes == 1);
    }
  }
}

}  // namespace

extern "C" void NOPAL_ROUTINE(activation)(const Chain* chain, const ChainBlock* block) {
  [&]<int... Number>(Sequence<int, Number...>) {
    ((chain->functions[0] == activations[Number] ? activate_block<activations[Number]>(*chain, *block) : void()), ...);
  }(Indices<sizeof activations>());
}

}  // namespace nopal::kernels::NOPAL_ISA
