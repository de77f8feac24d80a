// A number of bytes, for people.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace nopal {

inline std::string size_text(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  return size < 1e6 ? fmt::format("{:.1f} KB", size / 1e3) : fmt::format("{:.2f} MB", size / 1e6);
}

}  // namespace nopal
