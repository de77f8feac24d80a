// `stages` at a fraction of the size, for the many models that need no exponential.
#include "lib/kernels/common/run_stages.h"

namespace nopal::kernels::NOPAL_ISA {

extern "C" void NOPAL_ROUTINE(stages_plain)(const Chain* chain, const ChainBlock* block) {
  run_stages<full_batch, Functions::plain>(*chain, *block);
}

}  // namespace nopal::kernels::NOPAL_ISA
