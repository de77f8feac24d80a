// Models that are already quantized. They compute in float here, rounded to codes wherever the model rounds.
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

// A scale or a zero point as floats, shaped to be broadcast over x: it is per tensor, per axis or per block.
Value& spread_over(Lowering& n, Value& given, const Value& x, int64_t given_axis, int64_t block = 0) {
  Value& values = n.cast(given, ElementType::f32);
  if (values.shape().count() == 1) return n.reshape(values, {});
  const int axis = resolve_axis(given_axis, x.rank());
  if (block == 0) return values.rank() == 1 ? n.with_trailing_axes(values, x.rank() - 1 - axis) : values;
  Value& blocks = n.exact(Operation::divide, n.range(x.shape()[axis]), small_integer(block, "block_size"));
  return n.gather(values, axis, {&blocks});
}

// These find the zero point in the node's input of that index, if it has one.
Value& centred(Lowering& n, Value& codes, size_t zero, int64_t axis, int64_t block = 0) {
  Value& x = n.cast(codes, ElementType::f32);
  return n.has_input(zero) ? n.apply(x, Function::sub, {spread_over(n, n.input(zero), x, axis, block)}) : x;
}

// The codes, their scale and their zero point are the inputs from `first` on.
Value& dequantized(Lowering& n, size_t first, int64_t axis, int64_t block = 0) {
  Value& x = centred(n, n.input(first), first + 2, axis, block);
  return n.apply(x, Function::mul, {spread_over(n, n.input(first + 1), x, axis, block)});
}

// The cast saturates.
Value& quantized(Lowering& n, Value& x, Value& scale, const Operand& zero, ElementType element) {
  return n.cast(n.chain(x, {{Function::div, {scale}}, {Function::round}, {Function::add, {zero}}}), element);
}

Value& lower_dequantize_linear(Lowering& n) {
  if (const int64_t type = n.integer("output_dtype", 0); type != 0 && !is_float(computed_element(type))) {
    throw Error("its output_dtype is no float type");
  }
  return dequantized(n, 0, n.integer("axis", 1), n.integer("block_size", 0));
}

Value& lower_quantize_linear(Lowering& n) {
  n.disregard({"saturate", "precision"});  // integers always saturate, and the division is in float32
  Value& x = n.cast(n.input(), ElementType::f32);
  const int64_t axis = n.integer("axis", 1), block = n.integer("block_size", 0), type = n.integer("output_dtype", 0);
  Value& scale = spread_over(n, n.input(1), x, axis, block);
  if (!n.has_input(2)) return quantized(n, x, scale, 0, type == 0 ? ElementType::u8 : computed_element(type));
  return quantized(n, x, scale, spread_over(n, n.input(2), x, axis, block), n.input(2).type.element);
}

Value& lower_dynamic_quantize_linear(Lowering& n) {
  Value& x = n.input();
  const auto extreme = [&](ReduceKind kind, Function with_zero) -> Value& {
    return n.apply(n.reshape(n.reduce(x, kind, axes_between(0, x.rank())), {}), with_zero, {0});
  };
  Value& lowest = extreme(ReduceKind::min, Function::min);
  Value& step = n.chain(extreme(ReduceKind::max, Function::max), {{Function::sub, {lowest}}, {Function::div, {255}}});
  Value& scale = n.select(n.exact(Operation::equal, step, 0), 1, step);
  Value& zero = n.chain(lowest, {{Function::mul, {-1}}, {Function::div, {scale}}, {Function::round}});
  n.set_output(1, scale);
  n.set_output(2, n.cast(zero, ElementType::u8));
  return quantized(n, x, scale, zero, ElementType::u8);
}

Value& lower_matmul_integer(Lowering& n) {
  Value& a = centred(n, n.input(0), 2, -2);
  return n.cast(matrix_product(n, a, centred(n, n.input(1), 3, -1)), ElementType::i32);
}

Value& lower_conv_integer(Lowering& n) {
  Value& x = centred(n, n.input(0), 2, 1);
  return n.cast(convolution(n, x, centred(n, n.input(1), 3, 0), nullptr), ElementType::i32);
}

// Inputs 6 and 7 are the output's scale and zero point.
Value& requantized(Lowering& n, Value& y, int64_t axis) {
  Value& scale = spread_over(n, n.input(6), y, axis);
  return quantized(n, y, scale, spread_over(n, n.input(7), y, axis), n.input(7).type.element);
}

Value& lower_qlinear_matmul(Lowering& n) {
  Value& a = dequantized(n, 0, -2);
  return requantized(n, matrix_product(n, a, dequantized(n, 3, -1)), -2);
}

Value& lower_qlinear_conv(Lowering& n) {
  Value* bias = nullptr;
  if (n.has_input(8))
    bias =
        &n.chain(n.cast(n.input(8), ElementType::f32), {{Function::mul, {n.input(1)}}, {Function::mul, {n.input(4)}}});
  Value& x = dequantized(n, 0, 1);
  return requantized(n, convolution(n, x, dequantized(n, 3, 0), bias), 1);
}

constexpr Operator quantization_table[] = {
    {"ConvInteger", lower_conv_integer},
    {"DequantizeLinear", lower_dequantize_linear},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"QuantizeLinear", lower_quantize_linear},
};

}  // namespace

Family quantization_operators() { return quantization_table; }

}  // namespace nopal::importer
