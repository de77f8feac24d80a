// Timing a model on the inputs that its runner holds.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cmd/nopal-run/runner.h"

namespace nopal {

class Stopwatch {
 public:
  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Timings {
  double first_ms = 0;
  size_t runs = 0;  // after the first
  double median_ms = 0;
  double min_ms = 0;
  double p90_ms = 0;
  double max_ms = 0;
  std::optional<int64_t> peak_rss_bytes;
};

// One run, and then at least one more, for that long.
Timings benchmark(Runner& runner, double seconds);

// Each step's median time in milliseconds.
std::vector<double> profile(Runner& runner, double seconds);

}  // namespace nopal
