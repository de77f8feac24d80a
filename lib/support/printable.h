// Users' text, made safe to show on a terminal.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace nopal {

// With control characters written as \x1b, so that a name can't break a line or move the cursor.
inline std::string printable(std::string_view text) {
  std::string shown;
  for (const unsigned char c : text)
    shown += c < ' ' || c == 0x7f ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  return shown;
}

}  // namespace nopal
