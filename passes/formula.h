// Reads elementwise nodes as a tree of single functions, however their stages happen to be grouped into nodes.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

// A value, or the running value of an elementwise node after some of its stages.
class Formula {
 public:
  Formula(Value& value);  // NOLINT(google-explicit-constructor): a value is the simplest formula
  static Formula after(const Node& elementwise, size_t stages);

  Value* value() const { return value_; }  // null within a node
  std::optional<float> scalar() const;

  // The last function, with its operands, and what that is applied to.
  const Stage* last_stage() const { return stages_ > 0 ? &node_->stages()[stages_ - 1] : nullptr; }
  Formula argument() const { return after(*node_, stages_ - 1); }

  // x, if this is function(x). A square may be spelt x * x.
  std::optional<Formula> argument_of(Function function) const;

  // Each way to read this as `a function b`, for add, sub, mul, div or max.
  std::vector<std::pair<Formula, Formula>> sides_of(Function function) const;

  // (x, c), if this is x times a finite constant c.
  std::optional<std::pair<Formula, double>> as_multiple() const;

  friend bool operator==(const Formula&, const Formula&) = default;

 private:
  Formula(const Node& node, size_t stages) : node_(&node), stages_(stages) {}

  Value* value_ = nullptr;
  const Node* node_ = nullptr;
  size_t stages_ = 0;
};

}  // namespace nopal
