#include "lib/runtime/thread_pool.h"

namespace nopal::runtime {
namespace {

// Waking a thread takes tens of microseconds, so workers stay awake through the gaps within a run. Nobody waits for an
// idle worker, so it soon yields as it spins. The caller never does: it might lose its core for a whole time slice.
constexpr uint64_t worker_yields_after = 10'000, worker_sleeps_after = 500'000, caller_sleeps_after = 200'000;
constexpr int spins_between_clock_reads = 32;

bool spin_until(FunctionRef<bool()> condition) {
  for (int i = 0; i < spins_between_clock_reads; ++i) {
    if (condition()) return true;
    pause_cpu();
  }
  return false;
}

constexpr uint64_t make_share(uint64_t first, uint64_t end) { return end << 32 | first; }
constexpr uint32_t next_task(uint64_t share) { return static_cast<uint32_t>(share); }
constexpr bool has_tasks(uint64_t share) { return next_task(share) < share >> 32; }

}  // namespace

void ThreadPool::Signal::wait_until(FunctionRef<bool()> condition, uint64_t yield_after, uint64_t sleep_after) {
  if (spin_until(condition)) return;
  const uint64_t start = nanoseconds_now();
  for (uint64_t waited = 0; waited < sleep_after; waited = nanoseconds_now() - start) {
    if (waited > yield_after) yield_cpu();
    if (spin_until(condition)) return;
  }
  // The count and the condition are sequentially consistent: either notify() sees a sleeper, or this sees the change.
  ++sleepers_;
  room_.sleep_until(condition);
  --sleepers_;
}

void ThreadPool::Signal::notify() {
  if (sleepers_ > 0) room_.wake_all();
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  started_.notify();
}

Status ThreadPool::start(int threads) {
  threads_ = threads;
  NOPAL_TRY(workers_.allocate(threads));
  NOPAL_TRY(helpers_.allocate(threads - 1));
  for (int worker = 1; worker < threads; ++worker) {
    workers_[worker].pool = this;
    NOPAL_TRY(helpers_[worker - 1].start(worker_main, &workers_[worker]));
  }
  return NOPAL_OK;
}

void* ThreadPool::worker_main(void* worker) {
  const auto* self = static_cast<const Worker*>(worker);
  self->pool->serve(static_cast<int>(self - self->pool->workers_.data()));
  return nullptr;
}

void ThreadPool::serve(int worker) {
  const StandardFloatMode float_mode;
  for (uint64_t seen = 0; !stopping_;) {
    started_.wait_until([&] { return phase_ != seen || stopping_; }, worker_yields_after, worker_sleeps_after);
    seen = phase_;
    take_tasks(worker);
  }
}

void ThreadPool::run_in_parallel(int64_t tasks, Job job) {
  job_ = job;
  unfinished_.store(tasks, std::memory_order_relaxed);
  for (int64_t worker = 0, first = 0; worker < threads_; ++worker) {
    const int64_t end = (tasks * (worker + 1) + threads_ - 1) / threads_;
    workers_[worker].share.store(make_share(first, end), std::memory_order_release);
    first = end;
  }
  ++phase_;
  started_.notify();
  take_tasks(0);
  finished_.wait_until([&] { return unfinished_ == 0; }, UINT64_MAX, caller_sleeps_after);
}

void ThreadPool::take_tasks(int worker) {
  int64_t done = 0;
  for (int i = 0; i < threads_; ++i) {
    std::atomic<uint64_t>& share = workers_[(worker + i) % threads_].share;
    while (has_tasks(share.load(std::memory_order_relaxed))) {
      const uint64_t claimed = share.fetch_add(1, std::memory_order_acquire);
      if (!has_tasks(claimed)) break;
      job_(worker, next_task(claimed));
      ++done;
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify();
}

}  // namespace nopal::runtime
