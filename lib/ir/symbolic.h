// Symbolic sizes: polynomials over named, bounded symbols and over quotients, minima and maxima of such polynomials.
// They are kept in one normal form, so sizes that are equal by plain algebra compare equal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "lib/primitives/dim.h"

namespace nopal {

struct Symbol {
  std::string name;
  int64_t lower = 0;
  int64_t upper = 0;

  friend bool operator==(const Symbol&, const Symbol&) = default;
};

// A constant when the bounds are equal.
Dim symbolic(const Symbol& symbol);

struct DimOperation {
  DimOp op;
  Dim a;
  Dim b;
};

// The outermost layer of a size, from which it can be rebuilt or stored.
std::variant<int64_t, Symbol, DimOperation> decompose(Dim dim);

int64_t evaluate(Dim dim, const std::function<int64_t(const Symbol&)>& value_of);

// "2*batch + 1", "[batch, 3, (height + 1)/2]"
std::string to_string(Dim dim);
std::string to_string(std::span<const Dim> dims);
std::string to_string(const Shape& shape);

}  // namespace nopal
