// Matrix operators other than plain products.
#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

Value& square_matrices(Lowering& n) {
  Value& x = n.input_of_rank(0, 2);
  const Dim side = x.shape().back();
  return n.reshape(x, joined<Dim>({sizes_of(x, 0, x.rank() - 2), {side, side}}));
}

Value& lower_det(Lowering& n) {
  return n.add_unfolded({schema::EliminateT{}, {&square_matrices(n)}}).producer()->output(1);
}

// Reducing [x, identity] gives [identity, inverse].
Value& lower_inverse(Lowering& n) {
  Value& x = square_matrices(n);
  const int last = x.rank() - 1;
  const Dim side = x.shape()[last];
  Value& diagonal = n.exact(Operation::equal, n.range(side), n.with_trailing_axes(n.range(side), 1));
  Value& both = n.concat({&x, &n.broadcast(n.cast(diagonal, ElementType::f32), sizes_of(x))}, last);
  return n.slice(n.add({schema::EliminateT{}, {&both}}), last, side, side);
}

// Each group multiplies only the rows that have chosen it, so the work doesn't grow with the number of groups.
Value& lower_grouped_matmul(Lowering& n) {
  Value &x = n.input_of_rank(0, 2, 2), &given = n.input_of_rank(1, 3, 3), &choices = n.input_of_rank(2, 2, 2);
  Value& weights = n.flag("transB") ? given : n.move_weights_axis(given, 1, 2);
  const Dim count = choices.shape().count(), outputs = weights.shape()[1];
  const int groups = small_integer(fixed(weights.shape()[0]), "number of groups", 0);
  Value& groups_chosen = n.reshape(choices, {count});
  Value* y = &n.broadcast(n.number(0), {count, outputs});
  for (int group = 0; group < groups && count != 0; ++group) {
    const auto own = [&](Value& all) -> Value& { return n.without_axes(n.slice(all, 0, group, 1), {0}); };
    Value& positions = true_positions(n, n.exact(Operation::equal, groups_chosen, group), 0);
    Value& rows = n.gather(x, 0, {&n.exact(Operation::divide, positions, n.size(choices.shape()[1]))});
    Value* products = &n.matmul_transposed(rows, own(weights));
    if (n.has_input(3)) products = &n.apply(*products, Function::add, {own(n.input_of_rank(3, 2, 2))});
    y = &n.add({schema::ScatterT{}, {y, products, &positions}});
  }
  return n.reshape(*y, {choices.shape()[0], choices.shape()[1], outputs});
}

constexpr Operator linear_algebra_table[] = {
    {"Det", lower_det},
    {"GroupedMatMul", lower_grouped_matmul},
    {"com.microsoft::Inverse", lower_inverse},
};

}  // namespace

Family linear_algebra_operators() { return linear_algebra_table; }

}  // namespace nopal::importer
