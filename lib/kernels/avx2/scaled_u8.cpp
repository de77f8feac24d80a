#include "lib/kernels/common/scaled_microkernel.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// vpmaddubsw would saturate, so both factors have 16 bits: each output's first two weights, and its last two.
struct ByteProducts {
  using Term = int16_t;
  struct Weights {
    __m256i first, last;
  };
  static constexpr int depth = 4, weight_offset = 0;

  NOPAL_INLINE static Weights load_weights(const uint8_t* weights) {
    constexpr int32_t two_bytes = -0x7ffe8000;  // as a shuffle: the first, zero, the second, zero
    const Integers first = two_bytes + Integers{0, 4, 8, 12, 0, 4, 8, 12} * 0x10001;
    const auto bytes = load<__m256i>(weights);
    return {_mm256_shuffle_epi8(bytes, __m256i(first)), _mm256_shuffle_epi8(bytes, __m256i(first + 0x20002))};
  }
  NOPAL_INLINE static Integers add(Integers sums, const uint8_t* terms, Weights weights) {
    return sums + Integers(_mm256_madd_epi16(weights.first, _mm256_set1_epi32(load<int32_t>(terms)))) +
           Integers(_mm256_madd_epi16(weights.last, _mm256_set1_epi32(load<int32_t>(terms + 4))));
  }
};

}  // namespace

// 8 sums, 4 weights, 2 terms and 2 products fill the 16 registers.
extern "C" void NOPAL_ROUTINE(scaled_u8)(const Tile* tile) { scale_tile<ByteProducts, 4, 2>(*tile); }

}  // namespace nopal::kernels::NOPAL_ISA
