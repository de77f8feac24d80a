// What the compiler must know of the `widening_gemm` driver, whose parameters are gemm's.
#pragma once

#include <stdint.h>

namespace nopal::kernels {

inline constexpr uint32_t widening_state_bytes = 1024;

// With fewer rows, it takes less time to widen a weight each time that it is loaded.
inline constexpr int64_t least_widening_rows = 192;

}  // namespace nopal::kernels
