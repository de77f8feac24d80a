// Operators that pick some of a tensor's elements, so that the data decides the size of their result.
#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

Value& as_vector(Lowering& n, Value& x) { return n.reshape(x, {x.shape().count()}); }

Value& lower_non_zero(Lowering& n) {
  Value& x = n.input();
  Value& positions = true_positions(n, as_vector(n, n.cast(x, ElementType::boolean)), 1);
  if (x.rank() == 0) return n.broadcast(n.size(0), {0, positions.shape()[0]});
  return coordinates_of(n, n.reshape(positions, {1, positions.shape()[0]}), sizes_of(x), 0);
}

Value& lower_compress(Lowering& n) {
  const std::optional<int64_t> given = n.attribute<int64_t>("axis");
  Value& x = given ? n.input() : as_vector(n, n.input());
  const int axis = resolve_axis(given.value_or(0), x.rank());
  return n.gather(x, axis, {&true_positions(n, n.cast(n.input_of_rank(1, 1, 1), ElementType::boolean), axis)});
}

Value& ascending_order(Lowering& n, Value& rows) { return n.add({schema::SortRowsT{}, {&rows}}); }

// A vector of `size` zeros, with each of the values added at its position.
Value& added_at(Lowering& n, Dim size, Value& positions, Value& values) {
  return n.add({schema::ScatterT{.operation = Operation::add},
                {&n.broadcast(n.size(0), {size}), &n.broadcast(values, sizes_of(positions)), &positions}});
}

// For each row of a matrix, whether it is the first or differs from the one before.
Value& starts_of_runs(Lowering& n, Value& rows) {
  const Dim count = rows.shape()[0];
  Value& previous = n.gather(rows, 0, {&n.exact(Operation::max, n.range(count, -1), 0)});
  Value& differs = n.cast(n.exact(Operation::equal, n.exact(Operation::equal, rows, previous), 0), ElementType::f32);
  Value& any_differs = n.cast(n.reshape(n.reduce(differs, ReduceKind::sum, {1}), {count}), ElementType::boolean);
  return n.exact(Operation::max, any_differs, n.exact(Operation::equal, n.range(count), 0));
}

// The sort is stable, so each run of equal rows starts with the first of them to occur.
Value& lower_unique(Lowering& n) {
  const std::optional<int64_t> given = n.attribute<int64_t>("axis");
  Value& x = given ? n.input() : as_vector(n, n.input());
  const int axis = resolve_axis(given.value_or(0), x.rank());
  Value& layers = n.move_axis(x, axis, 0);
  const Dim count = layers.shape()[0];
  Value& rows = n.reshape(layers, {count, layers.shape().count(1, layers.rank())});

  Value& order = ascending_order(n, rows);
  Value& is_start = starts_of_runs(n, n.gather(rows, 0, {&order}));
  Value* firsts = &n.gather(order, 0, {&true_positions(n, is_start, axis)});
  const Dim distinct = firsts->shape()[0];
  Value& runs_so_far = n.add({schema::ScanT{.operation = Operation::add}, {&n.cast(is_start, ElementType::i64)}});
  Value* inverse = &added_at(n, count, order, n.exact(Operation::subtract, runs_so_far, 1));
  if (!n.flag("sorted", true)) {
    Value& by_occurrence = ascending_order(n, n.with_trailing_axes(*firsts, 1));
    firsts = &n.gather(*firsts, 0, {&by_occurrence});
    inverse = &n.gather(added_at(n, distinct, by_occurrence, n.range(distinct)), 0, {inverse});
  }
  n.set_output(1, *firsts);
  n.set_output(2, *inverse);
  n.set_output(3, added_at(n, distinct, *inverse, n.size(1)));
  return n.gather(x, axis, {firsts});
}

constexpr Operator selection_table[] = {
    {"Compress", lower_compress},
    {"NonZero", lower_non_zero},
    {"Unique", lower_unique},
};

}  // namespace

Value& coordinates_of(Lowering& n, Value& positions, const Sizes& sizes, int joined_axis) {
  std::vector<Value*> coordinates(sizes.size());
  Value* rest = &positions;
  for (size_t axis = sizes.size() - 1; axis > 0; --axis) {
    Value& size = n.size(max(sizes[axis], 1));
    coordinates[axis] = &n.exact(Operation::remainder, *rest, size);
    rest = &n.exact(Operation::divide, *rest, size);
  }
  coordinates[0] = rest;
  return n.concat(coordinates, joined_axis);
}

Family selection_operators() { return selection_table; }

}  // namespace nopal::importer
