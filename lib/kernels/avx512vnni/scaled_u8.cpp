#include "lib/kernels/common/scaled_microkernel.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct ByteProducts {
  using Term = int8_t;
  using Weights = __m512i;
  static constexpr int depth = 4, weight_offset = 0;

  NOPAL_INLINE static Weights load_weights(const uint8_t* weights) { return load<Weights>(weights); }
  NOPAL_INLINE static Integers add(Integers sums, const uint8_t* terms, Weights weights) {
    return Integers(_mm512_dpbusd_epi32(__m512i(sums), weights, Int8Products::repeat_terms(terms)));
  }
};

}  // namespace

// 24 sums, 4 weights and a term fill 29 of the 32 registers.
extern "C" void NOPAL_ROUTINE(scaled_u8)(const Tile* tile) { scale_tile<ByteProducts, 6, 4>(*tile); }

}  // namespace nopal::kernels::NOPAL_ISA
