// Turns a float graph into an integer one, from a table of decisions that the calibrators have made.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "lib/ir/graph.h"
#include "passes/context.h"
#include "passes/quantize_scope.h"

namespace nopal {

// A layer's result before its stages is sum((input code - zero) * weight code) * scale + shift, for each output
// channel. So the input's scales are part of the weights.
struct IntegerWeights {
  Array codes;  // i8, in the shape of the float weights
  std::vector<float> scales;
  std::vector<float> shifts;
};

// The axis of each is its Coding's.
using TensorQuantizations = std::unordered_map<const Value*, Quantization>;

struct QuantizationDecisions {
  TensorQuantizations rounded;  // for each coded tensor that doesn't inherit its codes
  std::unordered_map<const Node*, IntegerWeights> weights;
};

// What the codes of any coded tensor stand for. It has one scale if all of them would be equal.
Quantization quantization_of(const Coding& coding, const TensorQuantizations& rounded);

// For each layer among the decisions, its node in the integer graph.
using IntegerLayers = std::unordered_map<const Node*, Node*>;

// Every scaling is spelled out as a stage of its own, for fold_scales to simplify. Codes take the name of the tensor
// that they stand for, or that name and ":codes" if the float tensor remains.
Graph quantize(const Graph& graph, const QuantizationScope& scope, const QuantizationDecisions& decisions,
               PassContext& context, IntegerLayers* layers = nullptr);

// Replaces the weights of a layer that is as quantize() left it.
void set_weights(Graph& graph, Node& layer, const IntegerWeights& weights);

}  // namespace nopal
