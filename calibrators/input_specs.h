// A graph's inputs, as a Dataset is opened against them.
#pragma once

#include <vector>

#include "formats/data/input_spec.h"
#include "lib/ir/graph.h"

namespace nopal {

inline std::vector<InputSpec> input_specs(const Graph& graph) {
  std::vector<InputSpec> specs;
  for (const Value* input : graph.inputs()) {
    InputSpec& spec = specs.emplace_back(InputSpec{input->name, input->type.element});
    for (const Dim size : input->shape()) {
      spec.lower.push_back(size.lower());
      spec.upper.push_back(size.upper());
    }
  }
  return specs;
}

}  // namespace nopal
