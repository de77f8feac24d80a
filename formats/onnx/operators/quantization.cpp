// ONNX's own operators for models that are already quantized.
#include "formats/onnx/operators/quantization.h"

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

bool holds_bytes(const Value& x) { return x.type.element == ElementType::u8 || x.type.element == ElementType::i8; }

// For each index along the axis. Those of weights are a constant, however many.
Value& block_numbers(Lowering& n, const Value& x, int axis, int block) {
  constexpr int64_t most_listed = 1 << 17;
  const Dim size = x.shape()[axis];
  if (!size.is_constant() || size.upper() > most_listed) return n.exact(Operation::divide, n.range(size), block);
  Integers numbers(size.upper());
  for (int64_t i = 0; i < size.upper(); ++i) numbers[i] = i / block;
  return n.constant(Array::vector(std::move(numbers)));
}

// A scale or a zero point as floats, shaped to be broadcast over x.
Value& spread_over(Lowering& n, Value& given, const Value& x, const Scaling& scaling) {
  Value& values = n.cast(given, ElementType::f32);
  if (values.shape().count() == 1) return n.reshape(values, {});
  const int axis = resolve_axis(scaling.axis, x.rank());
  if (scaling.block == 0) return values.rank() == 1 ? n.with_trailing_axes(values, x.rank() - 1 - axis) : values;
  Value& blocks = block_numbers(n, x, axis, small_integer(scaling.block, "block_size"));
  return n.add_unfolded({schema::GatherT{.axis = axis}, {&values, &blocks}});
}

Value& zero_point(Lowering& n, const Value& x, const Scaling& scaling, int absent) {
  return scaling.zero != nullptr ? spread_over(n, unsigned_codes(n, *scaling.zero), x, scaling) : n.number(absent);
}

Value& signed_codes(Lowering& n, Value& codes, int offset) {
  return n.cast(n.add({schema::ElementwiseT{}, {&codes}, {}, {{Function::sub, {&n.number(offset)}}}}), ElementType::i8);
}

// The inverse of signed_codes(), if that made them.
Value* codes_before_sign(const Value& codes, int offset) {
  const Node* cast = codes.producer_if<schema::Cast>();
  const Node* shift = cast != nullptr ? cast->input().producer_if<schema::Elementwise>() : nullptr;
  if (shift == nullptr || shift->input().type.element != ElementType::u8 || shift->stages().size() != 1) return nullptr;
  const Value& amount = shift->input(1);
  const bool is_offset = amount.is_constant() && amount.rank() == 0 && amount.constant().values<float>()[0] == offset;
  return is_offset ? &shift->input() : nullptr;
}

// Nodes that only move signed codes are repeated on the unsigned ones, which leaves the signed ones unused.
Value& moved_up(Lowering& n, Value& codes, int offset, int& nodes_left) {
  if (codes.is_constant()) {
    const auto values = codes.constant().values<int8_t>();
    std::vector<uint8_t> moved(values.size());
    std::ranges::transform(values, moved.begin(), [&](int8_t code) { return code + offset; });
    return n.constant(Array::of(codes.constant().shape, std::move(moved)));
  }
  if (Value* before = codes_before_sign(codes, offset)) return *before;
  const Node* node = codes.producer();
  const bool moves =
      node != nullptr &&
      (node->is<schema::Reshape>() || node->is<schema::Transpose>() || node->is<schema::Slice>() ||
       node->is<schema::Concat>() || node->is<schema::Pad>() || node->is<schema::Pool>() || node->is<schema::Gather>());
  if (!moves || --nodes_left < 0)
    return n.add({schema::ElementwiseT{},
                  {&n.cast(codes, ElementType::f32)},
                  {},
                  {{Function::add, {&n.number(offset)}}},
                  ElementType::u8});
  Computation again = node->computation();
  for (Value*& input : std::span(again.inputs).first(node->is<schema::Gather>() ? 1 : again.inputs.size()))
    input = &moved_up(n, *input, offset, nodes_left);
  return n.add(std::move(again));
}

// `zero` is f32, and moved up already.
Value& rounded(Lowering& n, Value& x, Value& scale, Value& zero, ElementType stored_as, int highest = 0) {
  Computation rounding{schema::ElementwiseT{}, {&x}};
  rounding.stages = {{Function::div, {&scale}}, {Function::round}, {Function::add, {&zero}}};
  if (highest > 0) rounding.stages.push_back({Function::min, {&n.number(highest)}});
  rounding.stored_as = stored_as;
  return n.add(std::move(rounding));
}

Value& quantize_to_four_bits(Lowering& n, Value& x, const Scaling& scaling, ElementType bytes) {
  const int offset = bytes == ElementType::i8 ? 8 : 0;
  Value& codes =
      rounded(n, x, spread_over(n, *scaling.scale, x, scaling), zero_point(n, x, scaling, offset), ElementType::u8, 15);
  return n.as_four_bit(bytes == ElementType::i8 ? signed_codes(n, codes, offset) : codes);
}

Scaling scaling_by_attributes(Lowering& n) {
  return {&n.input(1), input_if_given(n, 2), n.integer("axis", 1), n.integer("block_size", 0)};
}

Value& lower_dequantize_linear(Lowering& n) {
  if (const int64_t type = n.integer("output_dtype", 0); type != 0 && !is_float(computed_element(type))) {
    throw Error("its output_dtype is no float type");
  }
  return dequantize(n, n.input(), scaling_by_attributes(n));
}

Value& lower_quantize_linear(Lowering& n) {
  n.disregard({"saturate", "precision"});  // integers always saturate, and the division is in float32
  Value& x = n.cast(n.input(), ElementType::f32);
  const Scaling scaling = scaling_by_attributes(n);
  const int64_t type = n.integer("output_dtype", 0);
  if (scaling.zero != nullptr && n.is_four_bit(*scaling.zero))
    return quantize_to_four_bits(n, x, scaling, scaling.zero->type.element);
  if (is_four_bit(type)) return quantize_to_four_bits(n, x, scaling, four_bit_holder(type));
  return quantize(n, x, scaling, type == 0 ? ElementType::u8 : computed_element(type));
}

Value& lower_dynamic_quantize_linear(Lowering& n) {
  const auto [codes, scaling] = quantize_dynamically(n, n.input());
  n.set_output(1, *scaling.scale);
  n.set_output(2, *scaling.zero);
  return *codes;
}

Value& centred(Lowering& n, size_t codes, int64_t axis) {
  return dequantize(n, n.input(codes), {.zero = input_if_given(n, codes + 2), .axis = axis});
}

// An integer layer that rounds its input itself gives these sums only to the last bit or so.
Value& integer_sums(Lowering& n, Value& sums) { return n.cast(n.apply(sums, Function::round), ElementType::i32); }

Value& lower_matmul_integer(Lowering& n) {
  Value& a = centred(n, 0, -2);
  return integer_sums(n, matrix_product(n, a, centred(n, 1, -1)));
}

Value& lower_conv_integer(Lowering& n) {
  Value& x = centred(n, 0, 1);
  return integer_sums(n, convolution(n, x, centred(n, 1, 0), nullptr));
}

Value& lower_qlinear_matmul(Lowering& n) {
  Value& a = dequantize(n, n.input(0), scaling_at(n, 1, -2));
  return quantize(n, matrix_product(n, a, dequantize(n, n.input(3), scaling_at(n, 4, -1))), scaling_at(n, 6, -2));
}

Value& lower_qlinear_conv(Lowering& n) { return quantized_convolution(n, n.input()); }

constexpr Operator quantization_table[] = {
    {"ConvInteger", lower_conv_integer},
    {"DequantizeLinear", lower_dequantize_linear},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"QuantizeLinear", lower_quantize_linear},
    {"com.microsoft::DequantizeLinear", lower_dequantize_linear},
    {"com.microsoft::QuantizeLinear", lower_quantize_linear},
};

}  // namespace

int code_offset(const Lowering& n, const Value& codes) {
  if (codes.type.element != ElementType::i8) return 0;
  return n.is_four_bit(codes) ? 8 : 128;
}

Value& unsigned_codes(Lowering& n, Value& codes) {
  int nodes_left = 32;
  return codes.type.element == ElementType::i8 ? moved_up(n, codes, code_offset(n, codes), nodes_left) : codes;
}

Value& dequantize(Lowering& n, Value& codes, const Scaling& scaling) {
  const Value* zero = scaling.zero;
  if (zero != nullptr && !is_float(zero->type.element) &&
      (zero->type.element != codes.type.element || code_offset(n, *zero) != code_offset(n, codes))) {
    throw Error("its zero point '{}' is not of the type of the codes '{}'", zero->name, codes.name);
  }
  if (zero != nullptr && is_float(zero->type.element) && codes.type.element == ElementType::i8)
    throw Error("its zero point '{}' holds floats", zero->name);
  Value& x = holds_bytes(codes) ? unsigned_codes(n, codes) : n.cast(codes, ElementType::f32);
  Computation steps{schema::ElementwiseT{}, {&x}};
  steps.stages.push_back({Function::sub, {&zero_point(n, x, scaling, code_offset(n, codes))}});
  if (scaling.scale != nullptr) steps.stages.push_back({Function::mul, {&spread_over(n, *scaling.scale, x, scaling)}});
  const bool may_be_weights = x.is_constant() && holds_bytes(x) && x.rank() > 1;
  Value& result = may_be_weights ? n.add_unfolded(std::move(steps)) : n.add(std::move(steps));
  if (result.shape() != x.shape()) throw Error("its scales or zero points are larger than '{}'", codes.name);
  return result;
}

Value& quantize(Lowering& n, Value& x, const Scaling& scaling, ElementType element) {
  if (scaling.zero != nullptr) element = scaling.zero->type.element;
  const int offset = element == ElementType::i8 ? 128 : 0;
  Value &scale = spread_over(n, *scaling.scale, x, scaling), &zero = zero_point(n, x, scaling, offset);
  if (element == ElementType::i8) return signed_codes(n, rounded(n, x, scale, zero, ElementType::u8), offset);
  return n.cast(rounded(n, x, scale, zero, element == ElementType::u8 ? ElementType::u8 : ElementType::f32),
                element);  // both saturate
}

std::pair<Value*, Scaling> quantize_dynamically(Lowering& n, Value& x) {
  const auto extreme = [&](ReduceKind kind, Function with_zero) -> Value& {
    return n.apply(n.reshape(n.reduce(x, kind, axes_between(0, x.rank())), {}), with_zero, {0});
  };
  Value& lowest = extreme(ReduceKind::min, Function::min);
  Value& step = n.chain(extreme(ReduceKind::max, Function::max), {{Function::sub, {lowest}}, {Function::div, {255}}});
  Value& scale = n.select(n.exact(Operation::equal, step, 0), 1, step);
  Value& zero = n.chain(lowest, {{Function::mul, {-1}}, {Function::div, {scale}}, {Function::round}});
  return {&rounded(n, x, scale, zero, ElementType::u8), {&scale, &n.cast(zero, ElementType::u8)}};
}

Value& quantized_convolution(Lowering& n, Value& x) {
  Value* bias = nullptr;
  if (n.has_input(8))
    bias =
        &n.chain(n.cast(n.input(8), ElementType::f32), {{Function::mul, {n.input(1)}}, {Function::mul, {n.input(4)}}});
  Value& input = dequantize(n, x, scaling_at(n, 1));
  return quantize(n, convolution(n, input, dequantize(n, n.input(3), scaling_at(n, 4, 0)), bias), scaling_at(n, 6));
}

ElementType four_bit_holder(int64_t data_type) {
  return data_type_name(data_type) == "int4" ? ElementType::i8 : ElementType::u8;
}

// An integer wraps around. ONNX leaves a float that is out of range undefined, and its reference gives 0, as this does.
Value& cast_to_four_bits(Lowering& n, Value& x, ElementType bytes) {
  const int offset = bytes == ElementType::i8 ? 8 : 0;
  Value& whole = n.cast(x, ElementType::i64);
  Value& low_bits = n.exact(Operation::bit_and, n.exact(Operation::add, whole, offset), 15);
  Value& wrapped = n.exact(Operation::subtract, low_bits, offset);
  if (!is_float(x.type.element)) return n.as_four_bit(n.cast(wrapped, bytes));
  return n.as_four_bit(n.cast(n.select(n.exact(Operation::equal, wrapped, whole), whole, 0), bytes));
}

Family quantization_operators() { return quantization_table; }

}  // namespace nopal::importer
