#include "lib/ir/builder.h"

#include <algorithm>
#include <ranges>

#include "lib/ir/interpret.h"

namespace nopal {

Value& Builder::add_or_fold(Computation computation) const {
  return is_foldable(computation) ? constant(fold(computation)[0]) : add(std::move(computation));
}

Value& Builder::apply(Value& x, Function function, std::vector<Value*> operands) const {
  return add_or_fold({.op = schema::ElementwiseT{}, .inputs = {&x}, .stages = {{function, std::move(operands)}}});
}

Value& Builder::reshape(Value& x, const Shape& shape) const {
  if (x.shape() == shape) return x;
  return add_or_fold({.op = schema::ReshapeT{}, .inputs = {&x}, .dims = {shape.begin(), shape.end()}});
}

Value& Builder::transpose(Value& x, const std::vector<int>& perm) const {
  const bool is_identity = std::ssize(perm) == x.rank() && std::ranges::equal(perm, std::views::iota(0, x.rank()));
  return is_identity ? x : add_or_fold({.op = schema::TransposeT{.perm = perm}, .inputs = {&x}});
}

}  // namespace nopal
