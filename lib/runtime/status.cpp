#include "lib/runtime/status.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace nopal::runtime {
namespace {

using Message = std::array<char, 1024>;
constinit thread_local Message last_message{};

}  // namespace

Text& Text::add(const char* format, ...) {
  const size_t used = std::strlen(c_str());
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(&characters_[used], characters_.size() - used, format, arguments);
  va_end(arguments);
  return *this;
}

Text text_of(std::span<const int64_t> shape) {
  Text text;
  for (const int64_t size : shape) text.add("%s%" PRId64, text.empty() ? "" : "x", size);
  return shape.empty() ? text.add("scalar") : text;
}

Status fail(Status status, const char* format, ...) {
  Message message{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  last_message = message;
  return status;
}

}  // namespace nopal::runtime

const char* nopal_error_message() { return nopal::runtime::last_message.data(); }
