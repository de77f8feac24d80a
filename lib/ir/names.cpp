#include "lib/ir/names.h"

#include <fmt/format.h>

#include <algorithm>

namespace nopal {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

bool is_symbol_character(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_value_character(char c) { return is_symbol_character(c) || c == '.' || c == '/'; }

std::string quote_name(std::string_view name, bool (*is_plain)(char)) {
  if (!name.empty() && std::ranges::all_of(name, is_plain) && (is_plain != is_symbol_character || !is_digit(name[0]))) {
    return std::string(name);
  }
  std::string quoted = "\"";
  for (const char c : name) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\x7f' || static_cast<unsigned char>(c) < ' ' ? fmt::format("\\x{:02x}", static_cast<int>(c))
                                                                 : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace nopal
