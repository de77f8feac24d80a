// A graph's inputs and outputs, split into those that its user sees and the state that follows them.
#pragma once

#include <span>

#include "lib/ir/graph.h"

namespace nopal {

inline std::span<Value* const> state_inputs(const Graph& graph) {
  return std::span(graph.inputs()).last(graph.state_count);
}
inline std::span<const Output> state_outputs(const Graph& graph) {
  return std::span(graph.outputs()).last(graph.state_count);
}

inline std::span<Value* const> given_inputs(const Graph& graph) {
  return std::span(graph.inputs()).first(graph.inputs().size() - graph.state_count);
}
inline std::span<const Output> returned_outputs(const Graph& graph) {
  return std::span(graph.outputs()).first(graph.outputs().size() - graph.state_count);
}

}  // namespace nopal
