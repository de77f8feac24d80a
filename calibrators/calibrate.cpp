#include "calibrators/calibrate.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "calibrators/min_max.h"
#include "calibrators/mse.h"
#include "calibrators/rounding/sequential.h"
#include "calibrators/sensitivity.h"
#include "calibrators/weights.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

void expect_finite_weights(const Node& layer) {
  const auto weights = layer.input(1).constant().values<float>();
  if (std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) return;
  throw Error("the weights '{}' of layer '{}' hold NaN or infinity", layer.input(1).name, layer.output().name)
      .advise("they can't be quantized: export the model again, from a checkpoint that has not diverged");
}

std::vector<Probe> probes_for(const QuantizationScope& scope) {
  std::vector<Probe> probes;
  for (const Value* value : scope.rounded()) probes.push_back(range_probe(scope, *value));
  for (const Node* layer : scope.layers) probes.push_back(input_probe(*layer));
  return probes;
}

bool is_always_empty(const TensorStatistics& tensor) {
  return std::ranges::all_of(tensor.folds | std::views::join, [](const auto& channel) { return channel.count == 0; });
}

bool reaches_into(const QuantizationScope& scope, const IdleNodes& idle) {
  const auto is_idle = [&](const Node* layer) { return idle.contains(layer) || idle.contains(layer->block()); };
  return std::ranges::any_of(scope.layers, is_idle) ||
         std::ranges::any_of(scope.coded, [&](const Value* value) { return idle.contains(block_of(*value)); });
}

// A channel's own extremes look perfect on the samples that they came from, so it takes others to justify them.
ActivationScales scales_for(const TensorStatistics& tensor, ActivationScales asked) {
  constexpr int64_t fewest_values = 4;
  const bool can_judge = std::ranges::all_of(
      tensor.folds | std::views::join, [](const ChannelStatistics& channel) { return channel.count >= fewest_values; });
  return asked == ActivationScales::automatic && !can_judge ? ActivationScales::per_tensor : asked;
}

TensorQuantizations choose_ranges(const QuantizationScope& scope, const Statistics& statistics,
                                  const QuantizationSettings& settings) {
  const auto sensitivities = find_sensitivities(scope, statistics, settings.weights);
  const auto method = settings.ranges == RangeMethod::mse ? mse_ranges : min_max_ranges;
  const std::vector<const Value*> rounded = scope.rounded();
  TensorQuantizations result;
  for (const Value* value : rounded) result[value] = {};
  tbb::parallel_for(size_t{0}, rounded.size(), [&](size_t i) {
    const Probe probe = range_probe(scope, *rounded[i]);
    const RangeProblem problem{statistics.at(probe), sensitivities.at(probe.value), clamp_bounds(*probe.value)};
    const ActivationScales scales = scales_for(problem.statistics, settings.activations);
    result.at(probe.value) = quantization_for(method(problem, scales), probe.axis.value_or(0));
  });
  return result;
}

}  // namespace

Calibration calibrate(const Graph& graph, const QuantizationScope& scope, const Samples& samples,
                      const QuantizationSettings& settings) {
  for (const Node* layer : scope.layers) expect_finite_weights(*layer);
  const auto [statistics, input_ranges, idle_blocks] = observe(graph, probes_for(scope), samples);
  IdleNodes idle = idle_blocks;
  for (const Node* layer : scope.layers) {
    if (is_always_empty(statistics.at(input_probe(*layer)))) idle.insert(layer);
  }
  if (reaches_into(scope, idle)) return {.idle = std::move(idle)};

  QuantizationDecisions decisions{.rounded = choose_ranges(scope, statistics, settings)};
  for (const Node* layer : scope.layers) {
    const Quantization input = quantization_of(scope.codings.at(&layer->input()), decisions.rounded);
    decisions.weights[layer] = round_weights(*layer, input, statistics.at(input_probe(*layer)).moments(), settings);
  }
  if (settings.effort != Effort::fast) round_sequentially(graph, scope, samples, settings, decisions);
  return {std::move(decisions), input_ranges};
}

Calibration calibrate_what_runs(const Graph& graph, QuantizationScope& scope, const Samples& samples,
                                const QuantizationSettings& settings) {
  Calibration first = calibrate(graph, scope, samples, settings);
  if (first.idle.empty()) return first;
  scope = find_quantization_scope(graph, first.idle);
  return calibrate(graph, scope, samples, settings);
}

}  // namespace nopal
