// Arithmetic, comparison and logic. Floats become stages, which passes can fuse; other types are computed exactly.
#include <limits>

#include "formats/onnx/estimates.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/quantization.h"

namespace nopal::importer {
namespace {

// A function, and the one that gives the same with its operands exchanged.
struct Binary {
  Operation exact;
  Function function;
  Function mirrored;
};

constexpr Binary addition{Operation::add, Function::add, Function::add};
constexpr Binary subtraction{Operation::subtract, Function::sub, Function::sub_from};
constexpr Binary multiplication{Operation::multiply, Function::mul, Function::mul};
constexpr Binary division{Operation::divide, Function::div, Function::div_into};
constexpr Binary minimum{Operation::min, Function::min, Function::min};
constexpr Binary maximum{Operation::max, Function::max, Function::max};

// The running value of a stage is the larger of the two, and not a constant.
Value& combine(Lowering& n, const Binary& binary, Value& a, Value& b) {
  if (!is_float(a.type.element)) return n.exact(binary.exact, a, b);
  const auto weight = [](const Value& x) { return std::pair(!x.is_constant(), x.shape().count().upper()); };
  return weight(b) > weight(a) ? n.apply(b, binary.mirrored, {a}) : n.apply(a, binary.function, {b});
}

template <const Binary& binary>
Value& lower_binary(Lowering& n) {
  return combine(n, binary, n.input(0), n.input(1));
}

template <const Binary& binary>
Value& lower_variadic(Lowering& n) {
  Value* result = &n.input(0);
  for (size_t i = 1; i < n.input_count(); ++i) result = &combine(n, binary, *result, n.input(i));
  return *result;
}

Value& lower_mean(Lowering& n) {
  return n.apply(lower_variadic<addition>(n), Function::div, {static_cast<double>(n.input_count())});
}

template <Operation operation, size_t first = 0>
Value& lower_exact(Lowering& n) {
  return n.exact(operation, n.input(first), n.input(1 - first));
}

Value& lower_neg(Lowering& n) { return combine(n, multiplication, n.input(), n.number(-1, n.input().type.element)); }

Value& lower_abs(Lowering& n) {
  Value& x = n.input();
  if (is_float(x.type.element)) return n.apply(x, Function::abs);
  return n.select(n.exact(Operation::less, x, 0), n.exact(Operation::subtract, 0, x), x);
}

Value& lower_sign(Lowering& n) {
  Value& x = n.input();
  return n.select(n.exact(Operation::less, 0, x), 1, n.select(n.exact(Operation::less, x, 0), -1, x));
}

Value& float_power(Lowering& n, Value& base, Value& exponent) {
  if (exponent.is_constant() && exponent.shape().count() == 1 && exponent.rank() <= base.rank()) {
    const float power = exponent.constant().values<float>()[0];
    if (power == 1) return base;
    if (power == 2) return n.apply(base, Function::square);
    if (power == 3) return n.chain(base, {{Function::square}, {Function::mul, {base}}});
    if (power == 0.5F) return n.apply(base, Function::sqrt);
    if (power == -0.5F) return n.chain(base, {{Function::sqrt}, {Function::div_into, {1}}});
  }
  return n.apply(base, Function::pow, {exponent});
}

Value& lower_pow(Lowering& n) {
  Value &base = n.input(0), &exponent = n.input(1);
  const ElementType element = base.type.element;
  if (!is_float(element) && !is_float(exponent.type.element))
    return n.exact(Operation::power, base, n.cast(exponent, element));
  return n.cast(float_power(n, n.cast(base, ElementType::f32), n.cast(exponent, ElementType::f32)), element);
}

Value& lower_mod(Lowering& n) {
  return n.exact(n.flag("fmod") ? Operation::remainder : Operation::modulo, n.input(0), n.input(1));
}

Value& lower_bit_shift(Lowering& n) {
  const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return n.exact(left ? Operation::shift_left : Operation::shift_right, n.input(0), n.input(1));
}

Value& lower_bitwise_not(Lowering& n) {
  Value& ones = n.cast(n.number(-1, ElementType::i64), n.input().type.element);
  return n.exact(Operation::bit_xor, n.input(), ones);
}

Value& lower_not(Lowering& n) { return n.exact(Operation::equal, n.input(), 0); }

Value& lower_is_nan(Lowering& n) {
  return n.exact(Operation::equal, n.exact(Operation::equal, n.input(), n.input()), 0);
}

Value& lower_is_inf(Lowering& n) {
  const auto equals = [&](const char* attribute, double sign) -> Value& {
    using Limits = std::numeric_limits<double>;
    return n.exact(Operation::equal, n.input(),
                   n.flag(attribute, true) ? sign * Limits::infinity() : Limits::quiet_NaN());
  };
  Value& negative = equals("detect_negative", -1);
  return n.exact(Operation::bit_or, negative, equals("detect_positive", 1));
}

Value& lower_where(Lowering& n) { return n.select(n.input(0), n.input(1), n.input(2)); }

// Exporters work sizes out in floats, as in floor(height * 0.5). Where that is exact, they stay sizes.
Value& cast_following_sizes(Lowering& n, Value& x, ElementType element) {
  Value& y = n.cast(x, element);
  const bool may_be_sizes = is_float(x.type.element) && (element == ElementType::i64 || element == ElementType::i32);
  if (!may_be_sizes || y.is_constant() || !y.shape().is_constant() || y.shape().count().upper() > max_rank) return y;
  Sizes sizes;
  for (const Estimate& estimate : estimate_elements(n.workspace(), y)) {
    const std::optional<Dim> size = estimate.size();
    if (!size) return y;
    sizes.push_back(*size);
  }
  return n.cast(n.reshape(n.size_list(sizes), sizes_of(y)), element);
}

// Bytes that hold 4 bits are not those of int8 or uint8, even if they are equal.
Value& cast_input(Lowering& n, ElementType element) {
  return cast_following_sizes(n, n.is_four_bit(n.input()) ? n.cast(n.input(), ElementType::i32) : n.input(), element);
}

Value& lower_cast(Lowering& n) {
  n.disregard({"saturate", "round_mode"});  // these are for float8
  const auto to = n.required<int64_t>("to");
  return is_four_bit(to) ? cast_to_four_bits(n, n.input(), four_bit_holder(to)) : cast_input(n, computed_element(to));
}

Value& lower_cast_like(Lowering& n) {
  n.disregard({"saturate", "round_mode"});
  const ElementType element = n.input(1).type.element;
  return n.is_four_bit(n.input(1)) ? cast_to_four_bits(n, n.input(), element) : cast_input(n, element);
}

constexpr Operator arithmetic_table[] = {
    {"Abs", lower_abs},
    {"Add", lower_binary<addition>},
    {"And", lower_exact<Operation::min>},
    {"BitShift", lower_bit_shift},
    {"BitwiseAnd", lower_exact<Operation::bit_and>},
    {"BitwiseNot", lower_bitwise_not},
    {"BitwiseOr", lower_exact<Operation::bit_or>},
    {"BitwiseXor", lower_exact<Operation::bit_xor>},
    {"Cast", lower_cast},
    {"CastLike", lower_cast_like},
    {"Div", lower_binary<division>},
    {"Equal", lower_exact<Operation::equal>},
    {"Greater", lower_exact<Operation::less, 1>},
    {"GreaterOrEqual", lower_exact<Operation::less_equal, 1>},
    {"IsInf", lower_is_inf},
    {"IsNaN", lower_is_nan},
    {"Less", lower_exact<Operation::less>},
    {"LessOrEqual", lower_exact<Operation::less_equal>},
    {"Max", lower_variadic<maximum>},
    {"Mean", lower_mean},
    {"Min", lower_variadic<minimum>},
    {"Mod", lower_mod},
    {"Mul", lower_binary<multiplication>},
    {"Neg", lower_neg},
    {"Not", lower_not},
    {"Or", lower_exact<Operation::max>},
    {"Pow", lower_pow},
    {"Sign", lower_sign},
    {"Sub", lower_binary<subtraction>},
    {"Sum", lower_variadic<addition>},
    {"Where", lower_where},
    {"Xor", lower_exact<Operation::bit_xor>},
};

}  // namespace

Family arithmetic_operators() { return arithmetic_table; }

}  // namespace nopal::importer
