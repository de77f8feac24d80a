// The com.microsoft operators that ONNX Runtime's quantizers leave in a model.
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/quantization.h"

namespace nopal::importer {
namespace {

// The codes, their scale and their zero point are the inputs from `first` on.
Value& real_input(Lowering& n, size_t first, int64_t axis = 1) {
  return dequantize(n, n.input(first), scaling_at(n, first + 1, axis));
}

// Without a zero point, the result has the type of the first input.
Value& coded_output(Lowering& n, Value& y, size_t scale) {
  return quantize(n, y, scaling_at(n, scale), n.input().type.element);
}

template <Function function>
Value& lower_qlinear_binary(Lowering& n) {
  Value& a = real_input(n, 0);
  return coded_output(n, n.apply(a, function, {real_input(n, 3)}), 6);
}

Value& lower_qlinear_sigmoid(Lowering& n) { return coded_output(n, n.apply(real_input(n, 0), Function::sigmoid), 3); }

Value& lower_qlinear_leaky_relu(Lowering& n) {
  return coded_output(n, n.apply(real_input(n, 0), Function::leaky_relu, {n.real("alpha", 0.01F)}), 3);
}

Value& lower_qlinear_softmax(Lowering& n) {
  Value& x = real_input(n, 0);
  const int axis = n.axis(-1, x.rank());
  if (n.required<int64_t>("opset") >= 13) return coded_output(n, n.softmax(x, axis), 3);
  Value& rows = n.reshape(x, joined<Dim>({sizes_of(x, 0, axis), {x.shape().count(axis, x.rank())}}));
  return coded_output(n, n.reshape(n.softmax(rows, axis), sizes_of(x)), 3);
}

Value& lower_qlinear_where(Lowering& n) {
  Value& yes = real_input(n, 1);
  return quantize(n, n.select(n.input(0), yes, real_input(n, 4)), scaling_at(n, 7));
}

Value& lower_qlinear_concat(Lowering& n) {
  std::vector<Value*> pieces{&real_input(n, 2)};
  for (size_t first = 5; first < n.input_count(); first += 3) pieces.push_back(&real_input(n, first));
  return quantize(n, n.concat(pieces, resolve_axis(n.required<int64_t>("axis"), pieces[0]->rank())), scaling_at(n, 0));
}

// `lower` takes and gives codes whose channels are first.
template <Value& (*lower)(Lowering&, Value&)>
Value& in_either_layout(Lowering& n) {
  Value& x = n.input_of_rank(0, 3);
  return n.flag("channels_last") ? n.channels_last(lower(n, n.channels_first(x))) : lower(n, x);
}

Value& quantized_average_pool(Lowering& n, Value& x) {
  return coded_output(n, average_pool(n, dequantize(n, x, scaling_at(n, 1))), 3);
}

Value& quantized_global_average(Lowering& n, Value& x) {
  return coded_output(n, n.reduce(dequantize(n, x, scaling_at(n, 1)), ReduceKind::mean, axes_between(2, x.rank())), 3);
}

Value& lower_qgemm(Lowering& n) {
  n.input_of_rank(0, 2, 2);
  n.input_of_rank(3, 2, 2);
  Value &given = real_input(n, 0), &a = n.flag("transA") ? n.move_axis(given, 0, 1) : given;
  Value* y =
      n.flag("transB") ? &n.matmul_transposed(a, real_input(n, 3, 0)) : &matrix_product(n, a, real_input(n, 3, 1));
  if (n.has_input(6)) {
    Value& sums = n.cast(n.input(6), ElementType::f32);
    y = &n.apply(*y, Function::add, {n.chain(sums, {{Function::mul, {n.input(1)}}, {Function::mul, {n.input(4)}}})});
  }
  if (const float alpha = n.real("alpha", 1); alpha != 1) y = &n.apply(*y, Function::mul, {alpha});
  return n.has_input(7) ? coded_output(n, *y, 7) : *y;
}

Value& with_bias(Lowering& n, Value& y, size_t bias) {
  return n.has_input(bias) ? n.apply(y, Function::add, {n.input(bias)}) : y;
}

Value& lower_dynamic_quantize_matmul(Lowering& n) {
  const auto [codes, scaling] = quantize_dynamically(n, n.input());
  Value& a = dequantize(n, *codes, scaling);
  return with_bias(n, matrix_product(n, a, real_input(n, 1, -1)), 4);
}

// A vector of scales is for the output's columns, whichever factor it is given to.
Value& lower_matmul_integer_to_float(Lowering& n) {
  const bool scales_columns = n.input(2).rank() == 1 && n.input(2).shape().count() != 1;
  Value& a = dequantize(n, n.input(0), {scales_columns ? nullptr : &n.input(2), input_if_given(n, 4), -2});
  Value& y = matrix_product(n, a, dequantize(n, n.input(1), {&n.input(3), input_if_given(n, 5), -1}));
  return with_bias(n, scales_columns ? n.apply(y, Function::mul, {n.input(2)}) : y, 6);
}

int packed_bits(Lowering& n) {
  const int64_t bits = n.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw Unsupported("{} bits are not supported, only 2, 4 and 8", bits);
  return static_cast<int>(bits);
}

// One code to a byte, from rows that each start at a byte and have their first code in its low bits.
Value& unpacked_rows(Lowering& n, const Value& packed, int bits, const Sizes& sizes) {
  if (!packed.is_constant() || packed.type.element != ElementType::u8)
    throw Unsupported("its packed input '{}' is not a uint8 constant", packed.name);
  const Shape shape = checked_shape(sizes);
  const auto bytes = packed.constant().values<uint8_t>();
  const int64_t rows = shape.count(0, shape.rank() - 1).upper(), columns = shape.back().upper();
  const int64_t pitch = rows > 0 ? std::ssize(bytes) / rows : 0;
  if (pitch * rows != std::ssize(bytes) || pitch * 8 < columns * bits)
    throw Error("its input '{}' has {} bytes, which are not {} rows of {} codes", packed.name, bytes.size(), rows,
                columns);
  std::vector<uint8_t> codes(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      codes[row * columns + column] = bytes[row * pitch + column * bits / 8] >> (column * bits % 8) & ((1 << bits) - 1);
  }
  return n.reshape(n.constant(Array::vector(std::move(codes))), sizes);
}

Value& lower_matmul_nbits(Lowering& n) {
  n.disregard({"accuracy_level"});  // the input is rounded to 8 bits, as at level 4
  if (n.flag("weight_prepacked")) throw Unsupported("its weights are packed for a GPU");
  if (n.has_input(4)) throw Unsupported("g_idx is not supported");
  const int bits = packed_bits(n), block = small_integer(n.required<int64_t>("block_size"), "block_size");
  const int outputs = small_integer(n.required<int64_t>("N"), "N"),
            terms = small_integer(n.required<int64_t>("K"), "K");
  const Sizes blocks{outputs, divide_up(terms, block)};

  Scaling scaling{&n.reshape(n.input(2), blocks), &n.number(1 << (bits - 1), ElementType::u8), 1, block};
  if (n.has_input(3)) {
    Value& zeros = n.input(3);
    scaling.zero = is_float(zeros.type.element) ? &n.reshape(zeros, blocks) : &unpacked_rows(n, zeros, bits, blocks);
  }
  Value& weights = dequantize(n, unpacked_rows(n, n.input(1), bits, {outputs, terms}), scaling);
  return with_bias(n, matrix_product(n, n.input_of_rank(0, 1), n.move_axis(weights, 0, 1)), 5);
}

// Two to a byte along the last axis, whose size is even.
Value& packed_nibbles(Lowering& n, const Array& codes) {
  const auto values = codes.values<uint8_t>();
  std::vector<uint8_t> bytes(values.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = values[2 * i] | values[2 * i + 1] << 4;
  std::vector<int64_t> shape = codes.shape;
  shape.back() /= 2;
  return n.constant(Array::of(std::move(shape), std::move(bytes)));
}

// At run time, by looking each byte up.
Value& unpack_last_axis(Lowering& n, Value& packed, int bits) {
  if (bits == 8) return packed;
  Value& table = unpacked_rows(n, n.cast(n.range(256), ElementType::u8), bits, {256, 8 / bits});
  Sizes sizes = sizes_of(packed);
  sizes.back() = sizes.back() * (8 / bits);
  return n.reshape(n.gather(table, 0, {&n.cast(packed, ElementType::i32)}), sizes);
}

// Whole blocks become an axis of their own, so that their scales need not be repeated.
Value& dequantize_blocks(Lowering& n, Value& codes, const Scaling& scaling) {
  const auto axis = static_cast<int>(scaling.axis);
  if (scaling.scale->shape()[axis] * scaling.block != codes.shape()[axis]) return dequantize(n, codes, scaling);
  const auto split = [&](Value& x) -> Value& {
    if (x.rank() == 0) return x;
    const Sizes parts{scaling.scale->shape()[axis], &x == &codes ? scaling.block : 1};
    return n.reshape(x, joined({sizes_of(x, 0, axis), parts, sizes_of(x, axis + 1, x.rank())}));
  };
  return n.reshape(dequantize(n, split(codes), {&split(*scaling.scale), &split(*scaling.zero)}), sizes_of(codes));
}

// The table stays packed, and only the gathered rows are dequantized.
Value& lower_gather_block_quantized(Lowering& n) {
  Value &data = n.input_of_rank(0, 1), &indices = n.input(1), &scales = n.input_of_rank(2, data.rank(), data.rank());
  const int last = data.rank() - 1, block = small_integer(n.integer("block_size", 128), "block_size");
  const int gather_axis = resolve_axis(n.integer("gather_axis", 0), data.rank());
  const int axis = resolve_axis(n.integer("quantize_axis", 1), data.rank());
  int bits = packed_bits(n);
  Value *table = &unsigned_codes(n, data), *zeros = nullptr;
  if (n.is_four_bit(data)) {
    zeros = n.has_input(3) ? &unsigned_codes(n, n.input(3)) : &n.number(code_offset(n, data), ElementType::u8);
    bits = table->is_constant() && gather_axis != last && data.shape().back().upper() % 2 == 0 ? 4 : 8;
    if (bits == 4) table = &packed_nibbles(n, table->constant());
  } else {
    zeros = n.has_input(3) ? &unpacked_rows(n, n.input(3), bits, sizes_of(scales))
                           : &n.number(1 << (bits - 1), ElementType::u8);
    if (bits < 8 && (gather_axis == last || (axis != last && n.has_input(3))))
      throw Unsupported("its codes are packed along an axis that is gathered, or that has no blocks");
  }
  const auto picked = [&](Value& x) -> Value& { return x.rank() == 0 ? x : n.gather(x, gather_axis, {&indices}); };
  if (axis == gather_axis)
    return picked(dequantize(n, unpack_last_axis(n, *table, bits), {&scales, zeros, axis, block}));
  const int picked_axis = axis + (axis > gather_axis ? indices.rank() - 1 : 0);
  Value& codes = unpack_last_axis(n, picked(*table), bits);
  return dequantize_blocks(n, codes, {&picked(scales), &picked(*zeros), picked_axis, block});
}

constexpr Operator quantized_microsoft_table[] = {
    {"com.microsoft::DynamicQuantizeMatMul", lower_dynamic_quantize_matmul},
    {"com.microsoft::GatherBlockQuantized", lower_gather_block_quantized},
    {"com.microsoft::MatMulIntegerToFloat", lower_matmul_integer_to_float},
    {"com.microsoft::MatMulNBits", lower_matmul_nbits},
    {"com.microsoft::QGemm", lower_qgemm},
    {"com.microsoft::QLinearAdd", lower_qlinear_binary<Function::add>},
    {"com.microsoft::QLinearAveragePool", in_either_layout<quantized_average_pool>},
    {"com.microsoft::QLinearConcat", lower_qlinear_concat},
    {"com.microsoft::QLinearConv", in_either_layout<quantized_convolution>},
    {"com.microsoft::QLinearGlobalAveragePool", in_either_layout<quantized_global_average>},
    {"com.microsoft::QLinearLeakyRelu", lower_qlinear_leaky_relu},
    {"com.microsoft::QLinearMul", lower_qlinear_binary<Function::mul>},
    {"com.microsoft::QLinearSigmoid", lower_qlinear_sigmoid},
    {"com.microsoft::QLinearSoftmax", lower_qlinear_softmax},
    {"com.microsoft::QLinearWhere", lower_qlinear_where},
};

}  // namespace

Family quantized_microsoft_operators() { return quantized_microsoft_table; }

}  // namespace nopal::importer
