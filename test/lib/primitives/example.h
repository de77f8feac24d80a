// Small worked examples of a primitive, written in the IR's text.
#pragma once

#include <string>
#include <vector>

#include "lib/ir/interpret.h"
#include "lib/ir/text.h"
#include "test/support/catch.h"

namespace nopal {

using Numbers = std::vector<double>;

// The elements of %y, in a graph of constants.
inline Numbers result_of(const std::string& text) {
  const Array y = cast(interpret(parse_graph(text + "\noutput %y"), {})[0], ElementType::f64);
  return {y.values<double>().begin(), y.values<double>().end()};
}

inline std::string type_of(const std::string& text) {
  return to_string(parse_graph(text).nodes().back().output().type);
}

}  // namespace nopal
