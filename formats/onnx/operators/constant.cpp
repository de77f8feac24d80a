// Operators that make a tensor from attributes and sizes.
#include <cmath>

#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

Value& lower_constant(Lowering& n) {
  if (const auto tensor = n.attribute<OnnxTensor>("value")) return n.tensor(*tensor);
  if (const auto value = n.attribute<float>("value_float")) return n.constant(Array::scalar(*value));
  if (const auto value = n.attribute<int64_t>("value_int")) return n.constant(Array::scalar(*value));
  if (const auto values = n.attribute<std::vector<float>>("value_floats")) return n.constant(Array::vector(*values));
  if (const auto values = n.attribute<Integers>("value_ints")) return n.constant(Array::vector(*values));
  throw Unsupported("strings and sparse tensors are not supported");
}

Value& lower_constant_of_shape(Lowering& n) {
  const auto value = n.attribute<OnnxTensor>("value");
  return n.broadcast(value ? n.reshape(n.tensor(*value), {}) : n.number(0), n.any_sizes_input(0));
}

Value& lower_shape(Lowering& n) {
  const int64_t rank = n.input().rank();
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = bound(n.integer("start", 0)), end = bound(n.integer("end", rank));
  return n.size_list(sizes_of(n.input(), start, std::max(start, end)));
}

Value& lower_size(Lowering& n) { return n.size(n.input().shape().count()); }

Value& float_range(Lowering& n) {
  const auto scalar = [&](size_t index) {
    if (n.input(index).shape().count() != 1) throw Error("its input {} is not a single number", index);
    return n.reals_input(index)[0];
  };
  const float start = scalar(0), step = scalar(2);
  const double count = std::max(std::ceil((static_cast<double>(scalar(1)) - start) / step), 0.0);
  if (!(count <= INT32_MAX)) throw Error("its step is too small for its range");
  return n.apply(n.real_range(static_cast<int64_t>(count)), Function::affine, {step, start});
}

// ONNX Runtime divides in float64. By a whole step float32 gives the same, and can be followed as a size.
Value& steps_to_cover(Lowering& n, Value& span, Value& step) {
  using enum Function;
  if (size_if_known(n, step)) {
    return n.cast(n.chain(span, {{div, {step}}, {mul, {-1}}, {floor}, {mul, {-1}}}), ElementType::i64);
  }
  Value& quotient = n.exact(Operation::divide, n.cast(span, ElementType::f64), n.cast(step, ElementType::f64));
  Value& whole = n.cast(quotient, ElementType::i64);
  Value& has_rest = n.exact(Operation::less, n.cast(whole, ElementType::f64), quotient);
  return n.exact(Operation::add, whole, n.cast(has_rest, ElementType::i64));
}

Value& run_time_range(Lowering& n) {
  using enum Operation;
  const ElementType element = n.input().type.element, wide = is_float(element) ? element : ElementType::i64;
  const auto scalar = [&](size_t index) -> Value& { return n.reshape(n.cast(n.input(index), wide), {}); };
  Value &start = scalar(0), &step = scalar(2), &span = n.exact(subtract, scalar(1), start);
  const auto counted = [&](Value& steps) -> Value& { return n.range(run_time_size(n, n.exact(max, steps, 0), 0)); };
  if (is_float(element)) {
    return n.apply(n.cast(counted(steps_to_cover(n, span, step)), element), Function::affine, {step, start});
  }
  Value& nearly_a_step = n.exact(subtract, step, n.select(n.exact(less, step, 0), n.size(-1), 1));
  Value& numbers = counted(n.exact(divide, n.exact(add, span, nearly_a_step), step));
  return n.cast(n.exact(add, n.exact(multiply, numbers, step), start), element);
}

Value& lower_range(Lowering& n) {
  n.disregard({"stash_type"});
  const auto is_settled = [&](const Value* x) { return x->is_constant() || n.known(*x); };
  if (!std::ranges::all_of(n.inputs(), is_settled) || !n.input(2).is_constant()) return run_time_range(n);
  if (is_float(n.input().type.element)) return float_range(n);
  const Dim start = n.size_input(0), limit = n.size_input(1), step = fixed(n.size_input(2));
  if (step == 0) throw Error("its step is 0");
  const Dim sign = step.upper() > 0 ? 1 : -1;
  const Dim count = max(((limit - start + step) * sign - 1) / (step * sign), 0);
  return n.cast(n.range(count, start, step.upper()), n.input().type.element);
}

// column - row, for each element of the matrices that are x's last two axes.
Value& diagonal_numbers(Lowering& n, const Value& x) {
  Value& rows = n.with_trailing_axes(n.range(x.shape()[x.rank() - 2]), 1);
  return n.exact(Operation::subtract, n.range(x.shape().back()), rows);
}

Value& lower_eye_like(Lowering& n) {
  Value& x = n.input_of_rank(0, 2, 2);
  const std::optional<int64_t> type = n.attribute<int64_t>("dtype");
  Value& diagonal = n.size(n.integer("k", 0));
  return n.cast(n.exact(Operation::equal, diagonal_numbers(n, x), diagonal),
                type ? computed_element(*type) : x.type.element);
}

Value& lower_trilu(Lowering& n) {
  Value& x = n.input_of_rank(0, 2);
  Value& diagonals = diagonal_numbers(n, x);
  const Operand edge = n.input_or(1, 0);
  return n.select(n.flag("upper", true) ? n.exact(Operation::less_equal, edge, diagonals)
                                        : n.exact(Operation::less_equal, diagonals, edge),
                  x, 0);
}

constexpr Operator constant_table[] = {
    {"Constant", lower_constant}, {"ConstantOfShape", lower_constant_of_shape},
    {"EyeLike", lower_eye_like},  {"Range", lower_range},
    {"Shape", lower_shape},       {"Size", lower_size},
    {"Trilu", lower_trilu},
};

}  // namespace

Family constant_operators() { return constant_table; }

}  // namespace nopal::importer
