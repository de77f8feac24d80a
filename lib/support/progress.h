// A progress bar on standard error. It is drawn only on a terminal, and erased when it ends.
#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>

namespace nopal {

class Progress {
 public:
  Progress(std::string title, size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Any thread may call it.
  void advance(size_t count = 1);

 private:
  using Clock = std::chrono::steady_clock;

  void draw();

  std::string title_;
  size_t total_;
  bool visible_;
  std::mutex mutex_;
  size_t done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace nopal
