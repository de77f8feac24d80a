#include "cmd/nopal-run/measure.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace nopal {
namespace {

// Keeps a run's times evenly spread over any duration, in bounded memory, so that they don't show in the peak.
class TimeSamples {
 public:
  void add(double milliseconds) {
    if (seen_++ % stride_ != 0) return;
    kept_.push_back(milliseconds);
    if (kept_.size() < most_kept) return;
    for (size_t i = 0; i < most_kept / 2; ++i) kept_[i] = kept_[2 * i];
    kept_.resize(most_kept / 2);
    stride_ *= 2;
  }

  double quantile(double fraction) {
    const auto chosen = kept_.begin() + static_cast<ptrdiff_t>(fraction * static_cast<double>(kept_.size() - 1));
    std::ranges::nth_element(kept_, chosen);
    return *chosen;
  }

 private:
  static constexpr size_t most_kept = 4096;
  std::vector<double> kept_;
  size_t seen_ = 0;
  size_t stride_ = 1;
};

double time_one_run(Runner& runner) {
  if (runner.has_growing_state()) runner.reset();
  const Stopwatch stopwatch;
  runner.run();
  return stopwatch.milliseconds();
}

// VmHWM, because getrusage() would report the parent's peak if that was higher.
std::optional<int64_t> peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  return std::nullopt;
}

}  // namespace

Timings benchmark(Runner& runner, double seconds) {
  Timings timings{.first_ms = time_one_run(runner)};
  TimeSamples samples;
  const Stopwatch stopwatch;
  do {
    const double milliseconds = time_one_run(runner);
    samples.add(milliseconds);
    timings.min_ms = timings.runs++ == 0 ? milliseconds : std::min(timings.min_ms, milliseconds);
    timings.max_ms = std::max(timings.max_ms, milliseconds);
  } while (stopwatch.milliseconds() < seconds * 1e3);
  timings.median_ms = samples.quantile(0.5);
  timings.p90_ms = samples.quantile(0.9);
  timings.peak_rss_bytes = peak_resident_bytes();
  return timings;
}

std::vector<double> profile(Runner& runner, double seconds) {
  time_one_run(runner);  // takes the page faults
  std::vector<uint64_t> nanoseconds(runner.info().step_count);
  std::vector<TimeSamples> steps(nanoseconds.size());
  runner.profile_into(nanoseconds);
  const Stopwatch stopwatch;
  do {
    std::ranges::fill(nanoseconds, 0);
    time_one_run(runner);
    for (size_t step = 0; step < steps.size(); ++step) steps[step].add(static_cast<double>(nanoseconds[step]) / 1e6);
  } while (stopwatch.milliseconds() < seconds * 1e3);
  runner.profile_into({});

  std::vector<double> medians(steps.size());
  std::ranges::transform(steps, medians.begin(), [](TimeSamples& step) { return step.quantile(0.5); });
  return medians;
}

}  // namespace nopal
