// How the runtime fails: it returns a status, and leaves a message for nopal_error_message().
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "lib/runtime/nopal.h"

#define NOPAL_TRY(call)                                                                          \
  do {                                                                                           \
    if (const nopal_status tried_status = (call); tried_status != NOPAL_OK) return tried_status; \
  } while (false)

namespace nopal::runtime {

using Status = nopal_status;

// A line of a message, built without allocating. What doesn't fit is cut off.
class Text {
 public:
  [[gnu::format(printf, 2, 3)]] Text& add(const char* format, ...);
  const char* c_str() const { return characters_.data(); }
  bool empty() const { return characters_[0] == '\0'; }

 private:
  std::array<char, 512> characters_{};
};

// "1x3x224x224", or "scalar".
Text text_of(std::span<const int64_t> shape);

// Sets this thread's message, which the arguments may quote, and returns the status.
[[nodiscard, gnu::cold, gnu::format(printf, 2, 3)]] Status fail(Status status, const char* format, ...);

}  // namespace nopal::runtime
