#include "passes/memory/lifetimes.h"

namespace nopal {

Lifetimes::Lifetimes(Graph& graph) {
  int step = 0;
  const auto define = [&](Value* value) {
    numbers_.emplace(value, all_.size());
    all_.push_back({value, step, step});
  };
  const auto use = [&](const Value* value) {
    if (!value->is_constant()) all_[number_of(*value)].last = step;
  };

  for (Value* input : graph.inputs()) define(input);
  for (const Node& node : graph.nodes()) {
    ++step;
    for (const Value* input : node.inputs()) use(input);
    for (Value* output : node.outputs()) define(output);
  }
  ++step;
  for (const Output& output : graph.outputs()) use(output.value);
}

}  // namespace nopal
