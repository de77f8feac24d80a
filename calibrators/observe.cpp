#include "calibrators/observe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <mutex>
#include <unordered_map>

#include "calibrators/executable.h"
#include "calibrators/in_order.h"
#include "formats/data/within.h"
#include "lib/support/error.h"
#include "lib/support/progress.h"

namespace nopal {
namespace {

// The threads share one copy of the statistics. They are seldom at the same tensor at once, so they seldom wait.
class Recorder {
 public:
  explicit Recorder(Statistics& statistics) {
    for (auto& [probe, tensor] : statistics) taps_[probe.value].emplace_back(probe.axis, &tensor);
  }

  void record(size_t sample, const Value& value, const Tensor& tensor) {
    const auto found = taps_.find(&value);
    if (found == taps_.end()) return;
    for (Tap& tap : found->second) {
      const std::scoped_lock lock(tap.locks[sample % 2]);
      try {
        add_sample(tap.statistics->folds[sample % 2], tensor, tap.axis);
      } catch (const Error& error) {
        throw Error("in the float model's tensor '{}', {}", value.name, error.what())
            .advise("check that this sample is prepared as the model expects, or leave it out");
      }
    }
  }

 private:
  struct Tap {
    Tap(std::optional<int> channel_axis, TensorStatistics* target) : axis(channel_axis), statistics(target) {}

    std::optional<int> axis;
    TensorStatistics* statistics;
    std::array<std::mutex, 2> locks;
  };

  std::unordered_map<const Value*, std::list<Tap>> taps_;
};

constexpr InputRange no_values = {INFINITY, -INFINITY};

std::vector<InputRange> extremes_of(std::span<const Array> inputs) {
  std::vector<InputRange> ranges(inputs.size(), no_values);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Array floats = cast(inputs[i], ElementType::f32);
    for (const float x : floats.values<float>())
      ranges[i] = {std::min(ranges[i].lowest, x), std::max(ranges[i].highest, x)};
  }
  return ranges;
}

}  // namespace

Observed observe(const Graph& graph, std::span<const Probe> probes, const Samples& samples) {
  Observed observed{.input_ranges = std::vector(graph.inputs().size(), no_values)};
  for (const Probe& probe : probes) {
    observed.statistics.try_emplace(probe, probe.axis ? probe.value->shape()[*probe.axis].upper() : 1);
  }

  Recorder recorder(observed.statistics);
  const Executable executable(graph);
  Progress progress("calibrating", samples.count);
  const auto run = [&](size_t sample) {
    const std::vector<Array> inputs = samples.load(sample);
    within(samples.name(sample), [&] {
      executable.run(inputs, [&](const Value& value, const Tensor& tensor) { recorder.record(sample, value, tensor); });
    });
    return extremes_of(inputs);
  };
  map_in_order(samples.count, run, [&](const std::vector<InputRange>& extremes) {
    for (size_t i = 0; i < extremes.size(); ++i) {
      InputRange& range = observed.input_ranges[i];
      range = {std::min(range.lowest, extremes[i].lowest), std::max(range.highest, extremes[i].highest)};
    }
    progress.advance();
  });
  return observed;
}

}  // namespace nopal
