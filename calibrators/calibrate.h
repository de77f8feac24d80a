// From a float graph and samples to the numbers that passes/quantize.h needs. They don't depend on the threads.
#pragma once

#include <vector>

#include "calibrators/observe.h"
#include "calibrators/settings.h"
#include "passes/quantize.h"

namespace nopal {

struct Calibration {
  QuantizationDecisions decisions;
  std::vector<InputRange> input_ranges;  // the extremes of each input
  IdleNodes idle;                        // if the scope reaches into any: all of them, and then there are no decisions
};

// There is at least one sample. It works in the caller's oneTBB arena.
Calibration calibrate(const Graph& graph, const QuantizationScope& scope, const Samples& samples,
                      const QuantizationSettings& settings);

// The same, but it narrows the scope to what the samples run, and always decides.
Calibration calibrate_what_runs(const Graph& graph, QuantizationScope& scope, const Samples& samples,
                                const QuantizationSettings& settings);

}  // namespace nopal
