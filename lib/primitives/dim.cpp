#include "lib/primitives/dim.h"

namespace nopal {

int64_t compute(DimOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case DimOp::add: return __builtin_add_overflow(a, b, &result) ? (a < 0 ? INT64_MIN : INT64_MAX) : result;
    case DimOp::multiply:
      return __builtin_mul_overflow(a, b, &result) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : result;
    case DimOp::floor_divide:
      if (b == 0 || (a == INT64_MIN && b == -1)) return INT64_MAX;
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case DimOp::min: return std::min(a, b);
    case DimOp::max: return std::max(a, b);
  }
  return result;
}

Dim Dim::combine(DimOp op, Dim a, Dim b) {
  const DimExpression* expression = a.is_constant() ? b.expression_ : a.expression_;
  return expression == nullptr ? compute(op, a.value_, b.value_) : expression->combine(op, a, b);
}

Dim Shape::count(int first, int last) const {
  Dim product = 1;
  for (int axis = first; axis < last; ++axis) product = product * dims_[axis];
  return product;
}

bool broadcast(Shape& shape, const Shape& other) {
  const bool is_longer = shape.rank() >= other.rank();
  Shape result = is_longer ? shape : other;
  const Shape& shorter = is_longer ? other : shape;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Dim& size = result[result.rank() - shorter.rank() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) return false;
  }
  shape = result;
  return true;
}

}  // namespace nopal
