// All that the runtime asks of the operating system and of the CPU's control registers. A port replaces this file.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "lib/runtime/function_ref.h"
#include "lib/runtime/status.h"

namespace nopal::runtime {

// Whole pages. Mapping again releases the earlier ones.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { release(); }

  [[nodiscard]] Status map_file(const char* path);  // read-only
  [[nodiscard]] Status allocate(uint64_t bytes);    // zeroed
  [[nodiscard]] Status copy(std::span<const std::byte> bytes);
  [[nodiscard]] Status make_executable() const;  // and no longer writable

  std::byte* data() const { return used_.data(); }
  size_t size() const { return used_.size(); }
  std::span<const std::byte> view() const { return used_; }

 private:
  Status map(uint64_t bytes, int protection, int flags, int file);
  void release();

  std::span<std::byte> mapping_;
  std::span<std::byte> used_;  // within it
};

class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();  // joins

  [[nodiscard]] Status start(void* (*main)(void*), void* argument);

 private:
  pthread_t handle_{};
  bool started_ = false;
};

// Where threads sleep until a condition holds.
class WaitingRoom {
 public:
  WaitingRoom() = default;
  WaitingRoom(const WaitingRoom&) = delete;
  WaitingRoom& operator=(const WaitingRoom&) = delete;
  ~WaitingRoom();

  void sleep_until(FunctionRef<bool()> condition);
  void wake_all();

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
};

void pause_cpu();  // in a spin loop
void yield_cpu();  // to any other thread that is ready
uint64_t nanoseconds_now();

// While one lives, this thread rounds to nearest, flushes subnormals to zero, and traps on nothing.
class StandardFloatMode {
 public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode();

 private:
  uint64_t callers_mode_;
};

}  // namespace nopal::runtime
