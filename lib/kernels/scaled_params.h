// What the compiler tells the `scaled` driver.
#pragma once

#include "lib/kernels/params.h"

namespace nopal::kernels {

// The blocks of a tuned layer are whole steps of any of its microkernels.
inline constexpr int block_unit = 8;

// Its inputs are the step's. Its routines are the driver, the microkernel and, if chained, `stages`.
struct ScaledParams {
  enum Rounding : int32_t { none, tensor, sample, row, block };  // as in the schema; the last two only if pointwise

  LayerParams layer;
  int32_t block_terms = 0;
  Rounding rounding = none;
};

}  // namespace nopal::kernels
