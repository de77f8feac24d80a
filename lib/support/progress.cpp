#include "lib/support/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace nopal {
namespace {

constexpr const char* erase_line = "\r\033[K";

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string title, size_t total)
    : title_(std::move(title)), total_(total), visible_(total > 0 && can_redraw()) {
  if (visible_) draw();
}

Progress::~Progress() {
  if (visible_) std::fputs(erase_line, stderr);
}

void Progress::advance(size_t count) {
  if (!visible_) return;
  const std::scoped_lock lock(mutex_);
  done_ = std::min(done_ + count, total_);
  if (Clock::now() - drawn_ >= std::chrono::milliseconds(100)) draw();
}

void Progress::draw() {
  constexpr size_t cells = 24;
  drawn_ = Clock::now();
  std::string line =
      fmt::format("{} [{:<{}}] {}/{}", title_, std::string(done_ * cells / total_, '#'), cells, done_, total_);
  const size_t seconds = std::chrono::duration_cast<std::chrono::seconds>(drawn_ - started_).count();
  if (done_ > 0 && seconds >= 2) line += fmt::format(", {} s left", seconds * (total_ - done_) / done_);
  // A line that wrapped could not be erased.
  std::fputs((erase_line + line.substr(0, terminal_width() - 1)).c_str(), stderr);
}

}  // namespace nopal
