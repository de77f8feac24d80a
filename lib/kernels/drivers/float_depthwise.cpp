// Depthwise convolution, of floats.
#include "lib/kernels/common/depthwise.h"

namespace nopal::kernels::NOPAL_ISA {

extern "C" Status NOPAL_ROUTINE(float_depthwise)(const Call* call, Schedule* schedule) {
  prepare_depthwise<FloatProducts>(call, schedule);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
