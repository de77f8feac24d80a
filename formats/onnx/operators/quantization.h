// What the lowerings of quantized operators share. They spell out the model's arithmetic in float, in fixed forms that
// the pass find_integer_layers knows:
//
//   elementwise CODES | sub ZERO | mul SCALE         where the last stage may be absent
//   elementwise X | div SCALE | round | add ZERO     stored as u8
//
// Codes of 8 and 4 bits are u8 there: signed ones are moved up, with their zero points. A blocked operand is a gather.
#pragma once

#include "formats/onnx/lowering.h"

namespace nopal::importer {

// What codes stand for. Each operand is one number, or has one for each index or each block along the axis.
struct Scaling {
  Value* scale = nullptr;  // null is 1
  Value* zero = nullptr;   // null is 0
  int64_t axis = 1;
  int64_t block = 0;
};

inline Value* input_if_given(const Lowering& n, size_t index) { return n.has_input(index) ? &n.input(index) : nullptr; }

// From the node's input of that index, and the next.
inline Scaling scaling_at(const Lowering& n, size_t scale, int64_t axis = 1) {
  return {&n.input(scale), input_if_given(n, scale + 1), axis};
}

// What is added to such codes to make them unsigned, and the result.
int code_offset(const Lowering& n, const Value& codes);
Value& unsigned_codes(Lowering& n, Value& codes);

Value& dequantize(Lowering& n, Value& codes, const Scaling& scaling);

// The result has the type of the zero point, or without one that type.
Value& quantize(Lowering& n, Value& x, const Scaling& scaling, ElementType element = ElementType::u8);

// DynamicQuantizeLinear.
std::pair<Value*, Scaling> quantize_dynamically(Lowering& n, Value& x);

// QLinearConv, for an input whose channels are first.
Value& quantized_convolution(Lowering& n, Value& x);

// int4 is held in i8, and uint4 in u8.
ElementType four_bit_holder(int64_t data_type);

// ONNX's Cast to the one of them that is held in such bytes.
Value& cast_to_four_bits(Lowering& n, Value& x, ElementType bytes);

// AveragePool, by the node's attributes.
Value& average_pool(Lowering& n, Value& x);

}  // namespace nopal::importer
