// A graph's inputs, as a Dataset is opened against them.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "formats/data/input_spec.h"
#include "lib/ir/graph.h"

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
  for (const Value* input : graph.inputs()) specs.push_back(spec_of(input->name, input->type));
  return specs;
}

// "'x' (f32 1x(1..128))". It shows the bounds of sizes, since a model and a bundle may name a symbol differently.
inline std::string port_text(const std::string& name, const Type& type) {
  return fmt::format("'{}' ({} {})", name, name_of(type.element), spec_of(name, type).shape_text());
}

}  // namespace nopal
