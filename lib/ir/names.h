// How names are written in the IR's text: bare when they are plain, and otherwise in quotes.
#pragma once

#include <string>
#include <string_view>

namespace nopal {

bool is_symbol_character(char c);  // letters, digits and _
bool is_value_character(char c);   // those, . and /

// In quotes, a quote or a backslash has a backslash before it, and a control character is \x and two hex digits.
// A symbol that starts with a digit is quoted too, to tell it from a number.
std::string quote_name(std::string_view name, bool (*is_plain)(char));

}  // namespace nopal
