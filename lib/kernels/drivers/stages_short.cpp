// `stages` for results of a vector or two, as in a small recurrent cell, where most of a batch would be wasted.
#include "lib/kernels/common/run_stages.h"

namespace nopal::kernels::NOPAL_ISA {

extern "C" void NOPAL_ROUTINE(stages_short)(const Chain* chain, const ChainBlock* block) {
  run_stages<1>(*chain, *block);
}

}  // namespace nopal::kernels::NOPAL_ISA
