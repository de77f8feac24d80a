#include "lib/kernels/common/scaled_microkernel.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct NibbleProducts {
  using Term = int8_t;
  struct Weights {
    __m512i low, high;
  };
  static constexpr int depth = 8, weight_offset = 0;

  NOPAL_INLINE static Weights load_weights(const uint8_t* weights) {
    const auto bytes = load<Codes>(weights);
    return {__m512i(bytes & 15), __m512i(bytes >> 4)};
  }
  NOPAL_INLINE static Integers add(Integers sums, const uint8_t* terms, Weights weights) {
    const __m512i half = _mm512_dpbusd_epi32(__m512i(sums), weights.low, Int8Products::repeat_terms(terms));
    return Integers(_mm512_dpbusd_epi32(half, weights.high, Int8Products::repeat_terms(terms + 4)));
  }
};

}  // namespace

// 20 sums, 8 weights, 2 terms and the mask fill 31 of the 32 registers.
extern "C" void NOPAL_ROUTINE(scaled_u4)(const Tile* tile) { scale_tile<NibbleProducts, 5, 4>(*tile); }

}  // namespace nopal::kernels::NOPAL_ISA
