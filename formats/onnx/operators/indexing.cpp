// Operators that take their positions from a tensor. All are NumPy's indexing, with ranges for the axes that stay.
#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

// The positions along one axis, shaped to lie along that axis of a tensor of `rank` axes.
Value& positions_along(Lowering& n, Dim size, int axis, int rank) {
  return n.with_trailing_axes(n.range(size), rank - 1 - axis);
}

// PyTorch expands indices over the axes that are to move whole. Without those, the elements move in blocks.
Value& without_expanded_axes(Lowering& n, const Value& x, int axis, Value& positions) {
  Value* source = &positions;
  while (const Node* broadcast = source->producer_if<schema::Broadcast>()) source = &broadcast->input();
  const Sizes own = joined({Sizes(x.rank() - source->rank(), 1), sizes_of(*source)});
  int rank = x.rank();
  while (rank > axis + 1 && own[rank - 1] == 1 && positions.shape()[rank - 1] == x.shape()[rank - 1]) --rank;
  if (rank == x.rank()) return positions;
  return n.broadcast(n.reshape(*source, {own.begin(), own.begin() + rank}), sizes_of(positions, 0, rank));
}

std::vector<Value*> element_indices(Lowering& n, const Value& x, int axis, Value& given) {
  if (given.rank() != x.rank()) throw Error("its indices have {} axes, and its data {}", given.rank(), x.rank());
  Value& positions = without_expanded_axes(n, x, axis, given);
  std::vector<Value*> indices;
  for (int other = 0; other < positions.rank(); ++other) {
    indices.push_back(other == axis ? &positions
                                    : &positions_along(n, positions.shape()[other], other, positions.rank()));
  }
  return indices;
}

// The last axis of `tuples` holds an index for each axis that follows the batch's.
std::vector<Value*> tuple_indices(Lowering& n, Value& tuples, int batch_axes) {
  const int last = tuples.rank() - 1;
  const int64_t length = fixed(tuples.shape()[last]);
  if (batch_axes > last || length < 1 || length > max_rank) throw Error("its indices don't fit its data");
  std::vector<Value*> indices;
  for (int axis = 0; axis < batch_axes; ++axis)
    indices.push_back(&positions_along(n, tuples.shape()[axis], axis, last));
  for (int64_t i = 0; i < length; ++i) indices.push_back(&n.without_axes(n.slice(tuples, last, i, 1), {last}));
  return indices;
}

// One known index is a slice, which may be a view.
Value& lower_gather(Lowering& n) {
  Value &x = n.input(0), &indices = n.input(1);
  const int axis = n.axis(0, x.rank());
  if (indices.shape().count() != 1 || !indices.is_constant()) return n.gather(x, axis, {&indices});
  const Dim index = n.size_input(1);
  Value& layer = n.slice(x, axis, index.upper() < 0 ? index + x.shape()[axis] : index, 1);
  return n.reshape(layer, joined({sizes_of(x, 0, axis), sizes_of(indices), sizes_of(x, axis + 1, x.rank())}));
}

Value& lower_gather_elements(Lowering& n) {
  return gather_elements(n, n.input(0), n.axis(0, n.input().rank()), n.input(1));
}

Value& lower_gather_nd(Lowering& n) {
  const int batch_axes = small_integer(n.integer("batch_dims", 0), "batch_dims", 0);
  return n.gather(n.input(0), 0, tuple_indices(n, n.input_of_rank(1, 1), batch_axes));
}

Operation scatter_operation(std::string_view reduction) {
  if (reduction == "add") return Operation::add;
  if (reduction == "mul") return Operation::multiply;
  if (reduction == "min") return Operation::min;
  return reduction == "max" ? Operation::max : Operation::replace;
}

// The input's own element counts as one of the terms. Integers round down.
Value& scatter_mean(Lowering& n, Value& updates, const std::vector<Value*>& indices) {
  Value& x = n.input(0);
  const ElementType wide = size_of(x.type.element) < 8 && !is_float(x.type.element) ? ElementType::i64 : x.type.element;
  const auto sums = [&](Value& start, Value& terms) -> Value& {
    return n.add({schema::ScatterT{.operation = Operation::add}, joined<Value*>({{&start, &terms}, indices})});
  };
  Value &one = n.number(1, wide), &sum = sums(n.cast(x, wide), n.cast(updates, wide));
  Value& count = sums(n.broadcast(one, sizes_of(x)), n.broadcast(one, sizes_of(updates)));
  if (is_float(wide)) return n.apply(sum, Function::div, {count});
  Value& multiple = n.exact(Operation::subtract, sum, n.exact(Operation::modulo, sum, count));
  return n.cast(n.exact(Operation::divide, multiple, count), x.type.element);
}

Value& scatter(Lowering& n, Value& updates, const std::vector<Value*>& indices) {
  const std::string_view reduction = n.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction == "mean") return scatter_mean(n, updates, indices);
  return n.add({schema::ScatterT{.operation = scatter_operation(reduction)},
                joined<Value*>({{&n.input(0), &updates}, indices})});
}

Value& lower_scatter_elements(Lowering& n) {
  return scatter(n, n.input(2), element_indices(n, n.input(0), n.axis(0, n.input().rank()), n.input(1)));
}

Value& lower_scatter_nd(Lowering& n) { return scatter(n, n.input(2), tuple_indices(n, n.input_of_rank(1, 1), 0)); }

Value& lower_tensor_scatter(Lowering& n) {
  Value &cache = n.input_of_rank(0, 2), &update = n.input_of_rank(1, cache.rank(), cache.rank());
  const int axis = n.axis(-2, cache.rank());
  std::vector<Value*> indices;
  for (int outer = 0; outer <= axis; ++outer)
    indices.push_back(&positions_along(n, update.shape()[outer], outer, axis + 1));
  if (n.has_input(2)) indices[axis] = &n.exact(Operation::add, *indices[axis], n.with_trailing_axes(n.input(2), axis));
  if (n.choice("mode", {"linear", "circular"}) == "circular") {
    indices[axis] = &n.exact(Operation::modulo, *indices[axis], n.size(cache.shape()[axis]));
  }
  return scatter(n, update, indices);
}

Value& lower_one_hot(Lowering& n) {
  Value& given = n.cast(n.input(0), ElementType::i64);
  const int axis = n.axis(-1, given.rank() + 1);
  const Dim depth = run_time_size(n, n.cast(n.input(1), ElementType::i64), axis);
  Value& x = n.reshape(given, joined<Dim>({sizes_of(given, 0, axis), {1}, sizes_of(given, axis, given.rank())}));
  Value& from_start = n.select(n.exact(Operation::less, x, 0), n.exact(Operation::add, x, n.size(depth)), x);
  Value& is_hot = n.exact(Operation::equal, from_start, positions_along(n, depth, axis, x.rank()));
  Value& values = n.input_of_rank(2, 1, 1);
  return n.select(is_hot, n.slice(values, 0, 1, 1), n.slice(values, 0, 0, 1));
}

Value& lower_reverse_sequence(Lowering& n) {
  Value& x = n.input_of_rank(0, 2);
  const int time_axis = resolve_axis(n.integer("time_axis", 0), 2),
            batch_axis = resolve_axis(n.integer("batch_axis", 1), 2);
  Value& times = positions_along(n, x.shape()[time_axis], time_axis, 2);
  Value& lengths = n.with_trailing_axes(n.input(1), 1 - batch_axis);
  Value& mirrored = n.exact(Operation::subtract, n.exact(Operation::subtract, lengths, 1), times);
  std::vector<Value*> indices(2, &positions_along(n, x.shape()[batch_axis], batch_axis, 2));
  indices[time_axis] = &n.select(n.exact(Operation::less, times, lengths), mirrored, times);
  return n.gather(x, 0, indices);
}

constexpr Operator indexing_table[] = {
    {"Gather", lower_gather},
    {"GatherElements", lower_gather_elements},
    {"GatherND", lower_gather_nd},
    {"OneHot", lower_one_hot},
    {"ReverseSequence", lower_reverse_sequence},
    {"Scatter", lower_scatter_elements},
    {"ScatterElements", lower_scatter_elements},
    {"ScatterND", lower_scatter_nd},
    {"TensorScatter", lower_tensor_scatter},
};

}  // namespace

Value& gather_elements(Lowering& n, Value& x, int axis, Value& positions) {
  return n.gather(x, 0, element_indices(n, x, axis, positions));
}

Family indexing_operators() { return indexing_table; }

}  // namespace nopal::importer
