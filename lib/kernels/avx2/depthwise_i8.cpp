#include "lib/kernels/common/microkernel.h"

namespace nopal::kernels::NOPAL_ISA {

// 8 sums and 4 weights, with registers to spare for the products.
extern "C" void NOPAL_ROUTINE(depthwise_i8)(const Tile* tile) {
  multiply_tile<Layer::depthwise, Int8Products, 2, 2>(*tile);
}

}  // namespace nopal::kernels::NOPAL_ISA
