// Float sums whose weights are stored in float16, and widened as they are loaded.
#pragma once

#include "lib/kernels/common/microkernel.h"

namespace nopal::kernels::NOPAL_ISA {

struct HalfProducts : FloatProducts {
  NOPAL_INLINE static Weights load_weights(const void* weights) {
    return __builtin_convertvector(load<Vector<_Float16, lanes>>(weights), Floats);
  }
};

template <>
inline constexpr int64_t column_bytes<HalfProducts> = 2;

}  // namespace nopal::kernels::NOPAL_ISA
