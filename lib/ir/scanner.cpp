#include "lib/ir/scanner.h"

#include <algorithm>

#include "lib/ir/names.h"

namespace nopal {

char Scanner::peek() {
  take(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  return rest_.empty() || rest_[0] == '#' ? '\0' : rest_[0];
}

bool Scanner::accept(std::string_view token) {
  if (peek() == '\0' || !rest_.starts_with(token)) return false;
  if (is_symbol_character(token.back()) && rest_.size() > token.size() && is_symbol_character(rest_[token.size()]))
    return false;
  take(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) throw unexpected(fmt::format("'{}'", token));
}

std::string Scanner::name(bool (*is_plain)(char)) {
  if (!accept("\"")) {
    const std::string_view bare = take(std::ranges::find_if_not(rest_, is_plain) - rest_.begin());
    if (bare.empty()) throw unexpected("a name");
    return std::string(bare);
  }
  std::string text;
  while (!rest_.starts_with('"')) {
    if (rest_.starts_with("\\x")) {
      const std::string_view digits = take(4).substr(2);
      std::from_chars(digits.data(), digits.data() + digits.size(), text.append(1, '?').back(), 16);
    } else {
      text += take(rest_.starts_with('\\') ? 2 : 1).back();
    }
  }
  take(1);
  return text;
}

std::string_view Scanner::braces() {
  int depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < rest_.size(); at += rest_[at] == '\\' ? 2 : 1) {
    if (rest_[at] == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (rest_[at] == '{') ++depth;
    if (rest_[at] == '}' && --depth <= 0) return take(at + 1);
  }
  throw unexpected("'}'");
}

std::string_view Scanner::take(size_t count) {
  if (count > rest_.size()) throw Error("the line ends too soon");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

}  // namespace nopal
