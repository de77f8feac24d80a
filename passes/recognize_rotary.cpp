// Rotary embedding from its parts. With x's columns split into two members a and b of each pair, exporters write either
// x * cos + join(-b, a) * sin, or join(a * cos - b * sin, b * cos + a * sin).
#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/edit.h"
#include "passes/formula.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

struct PairMembers {
  Value *first, *second;
  bool interleaved;
};

bool joins_two_along_rows(const Node* concat) {
  return concat != nullptr && concat->inputs().size() == 2 && concat->input(0).shape() == concat->input(1).shape() &&
         concat->op().get<schema::Concat>().axis == concat->output().rank() - 1;
}

// Two halves of each row, or a stack of two along a new last axis, flattened.
std::optional<PairMembers> as_join(const Value& joined) {
  if (const Node* concat = joined.producer_if<schema::Concat>(); joins_two_along_rows(concat))
    return {{&concat->input(0), &concat->input(1), false}};
  const Node* flatten = joined.producer_if<schema::Reshape>();
  const Node* stack = flatten != nullptr ? flatten->input().producer_if<schema::Concat>() : nullptr;
  if (!joins_two_along_rows(stack) || stack->output().shape().back() != 2 || joined.rank() == 0) return std::nullopt;
  Shape half = joined.shape();
  half[half.rank() - 1] = half.back() / 2;
  const Node *first = stack->input(0).producer_if<schema::Reshape>(),
             *second = stack->input(1).producer_if<schema::Reshape>();
  if (first == nullptr || second == nullptr || first->input().shape() != half || second->input().shape() != half)
    return std::nullopt;
  return {{&first->input(), &second->input(), true}};
}

// A block of a tensor, with every `step`th column.
struct ColumnBlock {
  Value* source;
  std::vector<Dim> starts;
  int step = 1;

  friend bool operator==(const ColumnBlock&, const ColumnBlock&) = default;
};

std::optional<ColumnBlock> as_column_block(const Value* value) {
  const Node* slice = value != nullptr ? value->producer_if<schema::Slice>() : nullptr;
  if (slice == nullptr || value->rank() == 0) return std::nullopt;
  std::vector<int> steps = slice->op().get<schema::Slice>().step;
  steps.resize(value->rank(), 1);
  if (std::count(steps.begin(), steps.end() - 1, 1) != value->rank() - 1) return std::nullopt;
  return {{&slice->input(), {slice->dims().begin(), slice->dims().begin() + value->rank()}, steps.back()}};
}

// The block whose pairs have these members.
std::optional<ColumnBlock> whole_of(const PairMembers& members) {
  auto first = as_column_block(members.first), second = as_column_block(members.second);
  if (!first || !second || first->step != (members.interleaved ? 2 : 1)) return std::nullopt;
  if (members.first->shape() != members.second->shape()) return std::nullopt;
  second->starts.back() = second->starts.back() - (members.interleaved ? 1 : members.first->shape().back());
  if (first != second) return std::nullopt;
  first->step = 1;
  return first;
}

struct Rotation {
  ColumnBlock x;
  Value *cosines, *sines;
  bool interleaved;
};

bool is_row_table(const Value* table, Dim columns) {
  return table != nullptr && table->type.element == ElementType::f32 && table->rank() > 0 &&
         table->shape().back() == columns;
}

// For a product, its other factor.
Value* multiplier_of(const Formula& product, const Value* factor) {
  for (const auto& [first, second] : product.sides_of(Function::mul)) {
    if (first.value() == factor) return second.value();
  }
  return nullptr;
}

// For join(-b, a) * sin: all but the cosines.
std::optional<Rotation> as_turned_part(const Formula& product, const Shape& shape) {
  for (const auto& [turned, sines] : product.sides_of(Function::mul)) {
    if (turned.value() == nullptr || turned.value()->shape() != shape) continue;
    const auto join = as_join(*turned.value());
    const auto negated = join ? Formula(*join->first).as_multiple() : std::nullopt;
    if (!join || !negated || negated->second != -1 || !is_row_table(sines.value(), shape.back())) continue;
    if (const auto x = whole_of({join->second, negated->first.value(), join->interleaved}))
      return {{*x, nullptr, sines.value(), join->interleaved}};
  }
  return std::nullopt;
}

std::optional<Rotation> as_sum_of_turns(Value& y) {
  for (const auto& [straight, turned] : Formula(y).sides_of(Function::add)) {
    auto rotation = as_turned_part(turned, y.shape());
    if (!rotation) continue;
    for (const auto& [factor, cosines] : straight.sides_of(Function::mul)) {
      const Value* x = factor.value();
      if (x == nullptr || x->shape() != y.shape() || !is_row_table(cosines.value(), y.shape().back())) continue;
      if (x != rotation->x.source && as_column_block(x) != rotation->x) continue;
      rotation->cosines = cosines.value();
      return rotation;
    }
  }
  return std::nullopt;
}

// Whether the value is b * cos + a * sin.
bool is_second_member(Value& value, const PairMembers& x, const Rotation& rotation) {
  return std::ranges::any_of(Formula(value).sides_of(Function::add), [&](const auto& terms) {
    return multiplier_of(terms.first, x.second) == rotation.cosines &&
           multiplier_of(terms.second, x.first) == rotation.sines;
  });
}

std::optional<Rotation> as_join_of_turns(const Value& y) {
  const auto join = as_join(y);
  if (!join) return std::nullopt;
  const auto difference = Formula(*join->first).sides_of(Function::sub);
  if (difference.empty()) return std::nullopt;
  const Shape& half = join->first->shape();
  for (const auto& [a, cosines] : difference[0].first.sides_of(Function::mul)) {
    for (const auto& [b, sines] : difference[0].second.sides_of(Function::mul)) {
      const PairMembers members{a.value(), b.value(), join->interleaved};
      const auto x = whole_of(members);
      if (!x || a.value()->shape() != half) continue;
      if (!is_row_table(cosines.value(), half.back()) || !is_row_table(sines.value(), half.back())) continue;
      Rotation rotation{*x, cosines.value(), sines.value(), join->interleaved};
      if (is_second_member(*join->second, members, rotation)) return rotation;
    }
  }
  return std::nullopt;
}

Rewrite recognize_rotation(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() && !node.is<schema::Concat>() && !node.is<schema::Reshape>()) return no_match;
  Value& y = node.output();
  const auto rotation = node.is<schema::Elementwise>() ? as_sum_of_turns(y) : as_join_of_turns(y);
  if (!rotation || rotation->x.source->type.element != ElementType::f32) return no_match;
  const Dim columns = y.shape().back();
  if (!columns.is_constant() || columns.upper() < 2 || columns.upper() > INT_MAX)
    return declined("the number of pairs is not fixed");

  const Builder builder{graph, y.name + ".input", &node};
  Value* x = rotation->x.source;
  if (x->shape() != y.shape()) {
    std::vector<Dim> dims = rotation->x.starts;
    dims.insert(dims.end(), y.shape().begin(), y.shape().end());
    x = &builder.add({schema::SliceT{}, {x}, dims});
  }
  const schema::RotaryT params{.pairs = static_cast<int>(columns.upper() / 2), .interleaved = rotation->interleaved};
  succeed(graph, y, builder.add({params, {x, rotation->cosines, rotation->sines}}));
  return done;
}

}  // namespace

void recognize_rotary(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"rotary embedding", recognize_rotation, Fusion::rotary}}, context);
}

}  // namespace nopal
