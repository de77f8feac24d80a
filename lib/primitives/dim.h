// The size of an axis, and shapes made of them. Shape rules are written once over Dim: the runtime gives them
// constants, and the compiler may give them symbolic expressions, whose algebra (lib/ir) the runtime never links.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "lib/primitives/tensor.h"

namespace nopal {

class Dim;

enum class DimOp : uint8_t { add, multiply, floor_divide, min, max };

// A size that is not a constant. Equal expressions are one object, which lives as long as the program.
class DimExpression {
 public:
  // `a op b`, where this expression is one of the two.
  virtual Dim combine(DimOp op, Dim a, Dim b) const = 0;

  int64_t lower = 0;
  int64_t upper = 0;

 protected:
  ~DimExpression() = default;
};

// Saturates at the ends of int64_t, so that an overflow shows as a size that is too large. Division by 0 does too.
int64_t compute(DimOp op, int64_t a, int64_t b);

class Dim {
 public:
  constexpr Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): a number is a size
  constexpr explicit Dim(const DimExpression& expression) : expression_(&expression) {}

  constexpr bool is_constant() const { return expression_ == nullptr; }
  constexpr const DimExpression* expression() const { return expression_; }

  // Bounds over every value of the symbols. Both are the value of a constant.
  constexpr int64_t lower() const { return is_constant() ? value_ : expression_->lower; }
  constexpr int64_t upper() const { return is_constant() ? value_ : expression_->upper; }

  // True only where the two are equal for every value of the symbols.
  friend constexpr bool operator==(Dim, Dim) = default;

  friend Dim operator+(Dim a, Dim b) { return combine(DimOp::add, a, b); }
  friend Dim operator-(Dim a, Dim b) { return a + b * -1; }
  friend Dim operator*(Dim a, Dim b) { return combine(DimOp::multiply, a, b); }
  friend Dim operator/(Dim a, Dim b) { return combine(DimOp::floor_divide, a, b); }
  friend Dim min(Dim a, Dim b) { return combine(DimOp::min, a, b); }
  friend Dim max(Dim a, Dim b) { return combine(DimOp::max, a, b); }

  static Dim combine(DimOp op, Dim a, Dim b);

 private:
  int64_t value_ = 0;
  const DimExpression* expression_ = nullptr;
};

// Up to max_rank sizes, with no allocation. Whoever reads a rank from outside checks it first.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : Shape(dims.begin(), dims.end()) {}
  template <class Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  int rank() const { return rank_; }
  Dim operator[](int axis) const { return dims_[axis]; }
  Dim& operator[](int axis) { return dims_[axis]; }
  Dim back() const { return dims_[rank_ - 1]; }
  const Dim* begin() const { return dims_.data(); }
  const Dim* end() const { return dims_.data() + rank_; }

  void push_back(Dim dim) {
    if (rank_ == max_rank) __builtin_trap();
    dims_[rank_++] = dim;
  }

  // The product of the sizes of axes [first, last).
  Dim count(int first, int last) const;
  Dim count() const { return count(0, rank_); }
  bool is_constant() const { return std::ranges::all_of(*this, &Dim::is_constant); }

  friend bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a, b); }

 private:
  std::array<Dim, max_rank> dims_;
  int rank_ = 0;
};

// NumPy's broadcasting: widens `shape` to cover `other`, or returns false.
bool broadcast(Shape& shape, const Shape& other);

}  // namespace nopal
