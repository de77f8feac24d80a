#include "lib/kernels/common/microkernel.h"

namespace nopal::kernels::NOPAL_ISA {

// 8 sums hide the latency of two multiply-add units.
extern "C" void NOPAL_ROUTINE(depthwise_f32)(const Tile* tile) {
  multiply_tile<Layer::depthwise, FloatProducts, 4, 2>(*tile);
}

}  // namespace nopal::kernels::NOPAL_ISA
