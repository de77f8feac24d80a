#include "calibrators/observe.h"

#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "calibrators/executable.h"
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
      add_sample(tap.statistics->folds[sample % 2], tensor, tap.axis);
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

class InputExtremes {
 public:
  explicit InputExtremes(size_t count) : ranges_(count, {INFINITY, -INFINITY}) {}

  void record(std::span<const Array> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].count() == 0) continue;
      const Array floats = cast(inputs[i], ElementType::f32);
      const auto [lowest, highest] = std::ranges::minmax(floats.values<float>());
      const std::scoped_lock lock(mutex_);
      // Adding zero turns -0 into 0, so that it doesn't matter which of them came first.
      ranges_[i] = {std::min(ranges_[i].lowest, lowest) + 0, std::max(ranges_[i].highest, highest) + 0};
    }
  }

  std::vector<InputRange> ranges() const {
    std::vector<InputRange> result = ranges_;
    std::ranges::replace_if(
        result, [](const InputRange& range) { return range.lowest > range.highest; }, InputRange{0, 0});
    return result;
  }

 private:
  std::mutex mutex_;
  std::vector<InputRange> ranges_;
};

// In parallel, but failing as a loop would: with the exception of the first index that throws.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& visit) {
  size_t next = 0;
  const auto take = [&](tbb::flow_control& control) {
    if (next == count) control.stop();
    return next++;
  };
  const auto attempt = [&](size_t index) -> std::exception_ptr {
    try {
      visit(index);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  };
  const auto report = [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  };
  tbb::parallel_pipeline(4 * static_cast<size_t>(tbb::this_task_arena::max_concurrency()),
                         tbb::make_filter<void, size_t>(tbb::filter_mode::serial_in_order, take) &
                             tbb::make_filter<size_t, std::exception_ptr>(tbb::filter_mode::parallel, attempt) &
                             tbb::make_filter<std::exception_ptr, void>(tbb::filter_mode::serial_in_order, report));
}

}  // namespace

Observed observe(const Graph& graph, std::span<const Probe> probes, const Samples& samples) {
  Statistics statistics;
  for (const Probe& probe : probes)
    statistics.try_emplace(probe, probe.axis ? probe.value->shape()[*probe.axis].upper() : 1);

  Recorder recorder(statistics);
  InputExtremes input_extremes(graph.inputs().size());
  const Executable executable(graph);
  Progress progress("calibrating", samples.count);
  for_each_in_parallel(samples.count, [&](size_t sample) {
    const std::vector<Array> inputs = samples.load(sample);
    input_extremes.record(inputs);
    executable.run(inputs, [&](const Value& value, const Tensor& tensor) {
      try {
        recorder.record(sample, value, tensor);
      } catch (const Error& error) {
        throw Error("{}: in the float model's tensor '{}', {}", samples.name(sample), value.name, error.what())
            .advise("check that this sample is prepared as the model expects, or leave it out");
      }
    });
    progress.advance();
  });
  return {std::move(statistics), input_extremes.ranges()};
}

}  // namespace nopal
