#include "lib/kernels/common/scaled_microkernel.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// Nibbles are too small for vpmaddubsw to saturate, or for the sum of two of its results to overflow.
struct NibbleProducts {
  using Term = int8_t;
  struct Weights {
    __m256i low, high;
  };
  static constexpr int depth = 8, weight_offset = 0;

  NOPAL_INLINE static Weights load_weights(const uint8_t* weights) {
    const auto bytes = load<Codes>(weights);
    return {__m256i(bytes & 15), __m256i(bytes >> 4)};
  }
  NOPAL_INLINE static Integers add(Integers sums, const uint8_t* terms, Weights weights) {
    const __m256i low = _mm256_maddubs_epi16(weights.low, _mm256_set1_epi32(load<int32_t>(terms)));
    const __m256i high = _mm256_maddubs_epi16(weights.high, _mm256_set1_epi32(load<int32_t>(terms + 4)));
    return sums + Integers(_mm256_madd_epi16(_mm256_add_epi16(low, high), _mm256_set1_epi16(1)));
  }
};

}  // namespace

// 8 sums, 4 weights, 2 terms and 2 products fill the 16 registers.
extern "C" void NOPAL_ROUTINE(scaled_u4)(const Tile* tile) { scale_tile<NibbleProducts, 4, 2>(*tile); }

}  // namespace nopal::kernels::NOPAL_ISA
