// What a Tile holds beside its terms and weights when the `scaled` driver calls a microkernel. Its terms are codes less
// 128, and its terms_pitch is in bytes.
#pragma once

#include "lib/kernels/common/tile.h"

namespace nopal::kernels::NOPAL_ISA {

// A tile's `start` has a row of these for each row of terms.
struct TermBlock {
  int32_t sum;
  float scale;
  float middle_value;  // what a term of 0 stands for; read from a row's first block
};

// Pointers are to the tile's first column.
struct BlockScales {
  int64_t steps;  // in each block
  int64_t pitch;  // from one block's scales or zeros to the next's
  const float* scales;
  const uint8_t* zeros;  // null when all are `zero`
  int32_t zero;
  const float* totals;  // null when the layer's input holds codes
};

}  // namespace nopal::kernels::NOPAL_ISA
