// The graph's nodes on the primitives' rules: their types, and their values by the reference kernels.
#pragma once

#include <span>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

// The primitive's own inputs, then the operands of each stage.
std::vector<Value*> all_inputs(const Computation& computation);

// Throws an Error that gives the cause and the inputs' types.
std::vector<Type> infer_types(const Computation& computation);

// Every input is a constant, and no size is symbolic.
bool is_foldable(const Computation& computation);
std::vector<Array> fold(const Computation& computation);

// A whole graph, slowly and with no plan: the oracle for passes. The inputs' shapes give the symbols their values.
std::vector<Array> interpret(const Graph& graph, std::span<const Array> inputs);

}  // namespace nopal
