// Parallel work with the outcome of a loop: results are merged in order, and the first index that fails is the one
// whose exception is thrown. Only a few results a thread exist at once.
#pragma once

#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <cstddef>
#include <exception>
#include <type_traits>

namespace nopal {

// merge(work(0)), merge(work(1)), ... in the caller's oneTBB arena.
template <class Work, class Merge>
void map_in_order(size_t count, Work work, Merge merge) {
  struct Outcome {
    std::invoke_result_t<Work, size_t> result;
    std::exception_ptr failure;
  };
  size_t next = 0;
  // An exception that crossed the pipeline would make it drop the outcomes on their way, without destroying them.
  std::exception_ptr first_failure;
  std::atomic<bool> has_failed = false;
  const auto take = [&](tbb::flow_control& control) {
    if (next == count || has_failed) control.stop();
    return next++;
  };
  const auto attempt = [&](size_t index) -> Outcome {
    try {
      return {work(index), nullptr};
    } catch (...) {
      return {{}, std::current_exception()};
    }
  };
  const auto finish = [&](const Outcome& outcome) {
    if (has_failed) return;
    try {
      if (outcome.failure) std::rethrow_exception(outcome.failure);
      merge(outcome.result);
    } catch (...) {
      first_failure = std::current_exception();
      has_failed = true;
    }
  };
  tbb::parallel_pipeline(4 * static_cast<size_t>(tbb::this_task_arena::max_concurrency()),
                         tbb::make_filter<void, size_t>(tbb::filter_mode::serial_in_order, take) &
                             tbb::make_filter<size_t, Outcome>(tbb::filter_mode::parallel, attempt) &
                             tbb::make_filter<Outcome, void>(tbb::filter_mode::serial_in_order, finish));
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace nopal
