// A graph's inputs, as a Dataset is opened against them.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "formats/data/dataset.h"
#include "lib/ir/state.h"

namespace nopal {

inline InputSpec spec_of(const std::string& name, const Type& type) {
  InputSpec spec{name, type.element};
  for (const Dim size : type.shape) {
    spec.lower.push_back(size.lower());
    spec.upper.push_back(size.upper());
  }
  return spec;
}

inline std::vector<InputSpec> input_specs(const Graph& graph) {
  std::vector<InputSpec> specs;
  for (const Value* input : given_inputs(graph)) specs.push_back(spec_of(input->name, input->type));
  return specs;
}

inline SampleOrder sample_order(const Graph& graph) {
  return graph.state_count > 0 ? SampleOrder::recordings : SampleOrder::any;
}

// "'x' (f32 1x(1..128))". It shows the bounds of sizes, since a model and a bundle may name a symbol differently.
inline std::string port_text(const std::string& name, const Type& type) {
  return fmt::format("'{}' ({} {})", name, name_of(type.element), spec_of(name, type).shape_text());
}

}  // namespace nopal
