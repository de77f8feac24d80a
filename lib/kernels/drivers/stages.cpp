// Every elementwise function, for blocks of any size.
#include "lib/kernels/common/run_stages.h"

namespace nopal::kernels::NOPAL_ISA {

extern "C" void NOPAL_ROUTINE(stages)(const Chain* chain, const ChainBlock* block) {
  run_stages<full_batch>(*chain, *block);
}

}  // namespace nopal::kernels::NOPAL_ISA
