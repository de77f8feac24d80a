// Exact arithmetic on single elements of any type, for Arithmetic, Scan, Scatter and TopK.
#pragma once

#include "lib/primitives/definition.h"

namespace nopal::primitives {

using schema::Operation;

struct Element {
  const Tensor& tensor;
  int64_t offset;
};

constexpr bool is_comparison(Operation operation) {
  return operation >= Operation::equal && operation <= Operation::less_equal;
}

Fault check_operation(Operation operation, ElementType element);

// Both are of one type.
bool is_less(Element a, Element b);

// The result may be one of the operands. The only fault is an integer division by zero.
Fault operate(Operation operation, Element a, Element b, Element result);

}  // namespace nopal::primitives
