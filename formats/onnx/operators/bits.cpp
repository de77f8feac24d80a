// Operators that see a tensor as bits.
#include <bit>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/gguf.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

Value& lower_bit_cast(Lowering& n) {
  Value& x = n.input();
  const auto type = n.required<int64_t>("to");
  const ElementType computed = computed_element(type), stored = stored_element(type).value_or(computed);
  if (is_float(x.type.element) && size_of(stored) != size_of(x.type.element)) {
    throw Unsupported("floats are computed in float32, so they have no {} bits to give", 8 * size_of(stored));
  }
  if (stored == ElementType::boolean && size_of(x.type.element) == 1) return n.cast(x, stored);
  return n.cast(n.add({schema::ReinterpretT{.to = static_cast<uint8_t>(stored)}, {&x}}), computed);
}

// Groups of digits make numbers, each of `width` bits.
struct DigitGroups {
  uint64_t radix = 0;
  std::vector<uint64_t> powers;  // of the radix, one for each digit of a group
  int width = 0;

  int64_t digits() const { return std::ssize(powers); }
  Dim groups_for(Dim count) const { return (count + (digits() - 1)) / digits(); }
};

DigitGroups read_digit_groups(Lowering& n) {
  const std::optional<int64_t> bits = n.attribute<int64_t>("bits");
  if (bits && (*bits < 1 || *bits > 8)) throw Error("its bits is {}, outside 1..8", *bits);
  DigitGroups groups{.radix = bits ? uint64_t{1} << *bits : small_integer(n.required<int64_t>("radix"), "radix", 2)};
  uint64_t power = 1;
  for (int64_t digits = bits ? 1 : small_integer(n.required<int64_t>("group_size"), "group_size"); digits > 0;
       --digits) {
    if (groups.radix > 256 || power > INT64_MAX / groups.radix) throw Error("its radix or its group_size is too large");
    groups.powers.push_back(power);
    power *= groups.radix;
  }
  groups.width = static_cast<int>(std::bit_width(power - 1));
  return groups;
}

// Each row of u64 numbers of `from` bits is one stream, lowest bit first. This cuts it into `count` numbers of `to`
// bits.
Value& recut_bits(Lowering& n, Value& rows, int from, int to, Dim count) {
  using enum Operation;
  const int most_spanned = (to + 2 * from - 2) / from;
  Value& padded = n.pad(rows, 1, 0, most_spanned, 0);
  Value& starts = n.range(count, 0, to);
  Value &first = n.exact(divide, starts, from), &skipped = n.cast(n.exact(modulo, starts, from), ElementType::u64);
  Value* bits = &n.exact(shift_right, n.gather(padded, 1, {&first}), skipped);
  for (int i = 1; i < most_spanned; ++i) {
    Value& next = n.gather(padded, 1, {&n.exact(add, first, i)});
    bits = &n.exact(bit_or, *bits, n.exact(shift_left, next, n.exact(subtract, i * from, skipped)));
  }
  return n.exact(bit_and, *bits, n.constant(Array::scalar((uint64_t{1} << to) - 1)));
}

// Gives `transform` the input as rows of u64 along the node's axis, and puts its result back that way.
template <class Transform>
Value& along_rows(Lowering& n, ElementType result, Transform transform) {
  const int last = n.input_of_rank(0, 1).rank() - 1, axis = n.axis(-1, last + 1);
  Value& x = n.move_axis(n.input(), axis, last);
  Value& rows = transform(n.cast(n.reshape(x, {x.shape().count(0, last), x.shape().back()}), ElementType::u64), axis);
  return n.move_axis(n.reshape(n.cast(rows, result), joined<Dim>({sizes_of(x, 0, last), {rows.shape()[1]}})), last,
                     axis);
}

int word_bits_of(ElementType element) {
  if (element != ElementType::u8 && element != ElementType::u32) throw Error("its words must be uint8 or uint32");
  return 8 * size_of(element);
}

Value& lower_pack(Lowering& n) {
  const DigitGroups groups = read_digit_groups(n);
  const ElementType word = computed_element(n.integer("output_type", 2));
  const int word_bits = word_bits_of(word);
  return along_rows(n, word, [&](Value& rows, int /*axis*/) -> Value& {
    const Dim count = groups.groups_for(rows.shape()[1]);
    Value& digits = n.reshape(n.pad(rows, 1, 0, count * groups.digits() - rows.shape()[1], 0),
                              {rows.shape()[0], count, groups.digits()});
    Value& terms = n.exact(Operation::multiply, digits, n.constant(Array::vector(groups.powers)));
    Value& sums = n.add({schema::ScanT{.axis = 2, .operation = Operation::add}, {&terms}});
    Value& numbers = n.without_axes(n.slice(sums, 2, groups.digits() - 1, 1), {2});
    return recut_bits(n, numbers, groups.width, word_bits, (count * groups.width + (word_bits - 1)) / word_bits);
  });
}

Value& lower_unpack(Lowering& n) {
  const DigitGroups groups = read_digit_groups(n);
  const int word_bits = word_bits_of(n.input().type.element);
  return along_rows(n, ElementType::u8, [&](Value& rows, int axis) -> Value& {
    const Dim most = rows.shape()[1] * word_bits / groups.width * groups.digits();
    const Dim count = run_time_size(n, n.input(1), axis, most), group_count = groups.groups_for(count);
    if ((count - most).lower() > 0) throw Error("its count is more than its input holds");
    Value& numbers = n.with_trailing_axes(recut_bits(n, rows, word_bits, groups.width, group_count), 1);
    Value& shifted = n.exact(Operation::divide, numbers, n.constant(Array::vector(groups.powers)));
    Value& digits = n.exact(Operation::modulo, shifted, static_cast<double>(groups.radix));
    return n.slice(n.reshape(digits, {rows.shape()[0], group_count * groups.digits()}), 1, 0, count);
  });
}

Value& lower_dequantize_packed(Lowering& n) {
  n.disregard({"output_dtype"});
  const Value& x = n.input_of_rank(0, 1, 1);
  if (!x.is_constant()) throw Unsupported("only constants can be dequantized");
  const auto shape = n.required<Integers>("shape");
  const Dim count = checked_shape(Sizes(shape.begin(), shape.end())).count();
  std::vector<float> weights = decode_gguf(n.required<std::string>("format"), x.constant().values<uint8_t>());
  if (count != std::ssize(weights))
    throw Error("its input holds {} numbers, which don't fit its shape", weights.size());
  return n.constant(Array::of(shape, std::move(weights)));
}

constexpr Operator bit_table[] = {
    {"BitCast", lower_bit_cast},
    {"DequantizePacked", lower_dequantize_packed},
    {"Pack", lower_pack},
    {"Unpack", lower_unpack},
};

}  // namespace

Family bit_operators() { return bit_table; }

}  // namespace nopal::importer
