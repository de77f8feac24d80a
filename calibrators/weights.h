// Rounds a layer's weights to symmetric 8-bit codes, each to its nearest, and corrects the bias for their error.
#pragma once

#include <span>

#include "calibrators/settings.h"
#include "calibrators/statistics.h"
#include "lib/ir/graph.h"
#include "passes/quantize.h"

namespace nopal {

// `input` is what the codes that the layer reads stand for, and `moments` are those of each of their channels.
IntegerWeights round_weights(const Node& layer, const Quantization& input, std::span<const Moments> moments,
                             const QuantizationSettings& settings);

}  // namespace nopal
