// Recognizes the forms in which the importer spells out a model's own quantization: see
// formats/onnx/operators/quantization.h. They last only until other passes fuse or fold them.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "lib/ir/graph.h"
#include "passes/precision/integer_layers.h"

namespace nopal {

// The elementwise node that makes the value, if it has just these stages.
Node* chain_of(const Value& value, std::initializer_list<Function> functions);

// (codes - zero) * scale, or with a null scale only the difference.
struct Dequantization {
  Value* codes;
  Value* zero;
  Value* scale;
};

std::optional<Dequantization> dequantization_of(const Value& value);

// For a dequantization with one positive scale and one zero point, both constant.
std::optional<CodedInput> fixed_codes_of(const Value& value);

// For u8 codes that are rounded with such a scale and zero point.
std::optional<CodedInput> fixed_rounding_of(Value& codes);

// What DynamicQuantizeLinear was given and the scale that it found, if it made the codes and the zero point.
struct DynamicSource {
  Value* floats;
  Value* scale;
};

std::optional<DynamicSource> dynamic_source_of(const Dequantization& dequantization);

// A value that is a few transposes and reshapes of another.
struct Rearranged {
  Value* source;
  std::vector<const Node*> steps;  // in their order

  // The same steps on another tensor.
  Value& repeat_on(const Builder& builder, Value& other) const;
};

Rearranged rearranged(Value& value);

// For a layer's weights that are dequantized constants, perhaps transposed since: their codes, or why not.
struct WeightsFound {
  std::optional<CodedWeights> weights;
  const char* why_not = nullptr;  // null too if they are not quantized at all
};

WeightsFound coded_weights_of(Value& weights);

}  // namespace nopal
