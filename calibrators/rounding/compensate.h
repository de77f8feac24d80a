// Rounds a layer's weights so that its output on real inputs stays close to the float model's. Each weight makes up for
// the errors of those rounded before it, as in GPTQ, and together they undo what they can of the input's own error.
#pragma once

#include "calibrators/rounding/patches.h"
#include "calibrators/settings.h"
#include "lib/ir/graph.h"
#include "passes/quantize.h"

namespace nopal {

// `nearest` gives the scales, and is kept wherever the patches are of no use.
IntegerWeights compensate(const Node& layer, const Quantization& input, const Patches& patches, IntegerWeights nearest,
                          const QuantizationSettings& settings);

}  // namespace nopal
