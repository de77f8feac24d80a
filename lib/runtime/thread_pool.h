// Runs the tasks of one phase on a session's threads. The caller is worker 0.
//
// Each worker has a contiguous share of the tasks behind an atomic counter, and takes from the others' shares when its
// own is done. A phase ends when its tasks are done, not when every worker has reported, so a worker that is asleep or
// has no core delays nobody.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "lib/runtime/buffer.h"
#include "lib/runtime/function_ref.h"
#include "lib/runtime/platform.h"

namespace nopal::runtime {

class ThreadPool {
 public:
  using Job = FunctionRef<void(int worker, int64_t task)>;
  static constexpr int64_t max_tasks = INT32_MAX;

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] Status start(int threads);
  int threads() const { return threads_; }

  // Calls the job once for each task, and returns when all have returned. The other workers use StandardFloatMode.
  void run(int64_t tasks, Job job) {
    if (threads_ > 1 && tasks > 1) {
      run_in_parallel(tasks, job);
    } else {
      for (int64_t task = 0; task < tasks; ++task) job(0, task);
    }
  }

 private:
  // Keeps what different threads write on different cache lines, with no demand on the allocator's alignment.
  using Gap = std::array<std::byte, 128>;

  // Waiting for another thread: first spinning, then asleep. While nobody sleeps, notify() is one load.
  class Signal {
   public:
    void wait_until(FunctionRef<bool()> condition, uint64_t yield_after, uint64_t sleep_after);  // nanoseconds
    void notify();

   private:
    std::atomic<int> sleepers_ = 0;
    WaitingRoom room_;
  };

  struct Worker {
    // The share's end in the high half and its next task in the low. With both in one word, a claim that succeeds is
    // of the current phase, however late the worker comes.
    std::atomic<uint64_t> share = 0;
    Gap gap;
    ThreadPool* pool = nullptr;
  };

  static void* worker_main(void* worker);
  void serve(int worker);
  void run_in_parallel(int64_t tasks, Job job);
  void take_tasks(int worker);

  int threads_ = 1;
  Buffer<Worker> workers_;
  Signal started_;
  Signal finished_;
  [[maybe_unused]] Gap before_phase_;
  Job job_;
  std::atomic<uint64_t> phase_ = 0;
  std::atomic<bool> stopping_ = false;
  [[maybe_unused]] Gap before_unfinished_;
  std::atomic<int64_t> unfinished_ = 0;
  [[maybe_unused]] Gap after_unfinished_;
  Buffer<Thread> helpers_;  // last, so that they are joined first
};

}  // namespace nopal::runtime
