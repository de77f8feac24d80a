// Gives each output of the graph an activation of its own. An output that is an input, a constant or another output
// gets a reshape to its own shape, which memory planning makes a view where it can.
#include <unordered_set>
#include <utility>
#include <vector>

#include "passes/graph_passes.h"

namespace nopal {

void separate_outputs(Graph& graph, PassContext& /*context*/) {
  std::unordered_set<const Value*> taken;
  std::vector<Output> outputs = graph.outputs();
  for (auto& [name, value] : outputs) {
    if (value->producer() != nullptr && taken.insert(value).second) continue;
    Value& copy = graph.add(name, {schema::ReshapeT{}, {value}, {value->shape().begin(), value->shape().end()}});
    copy.type.quantization = value->type.quantization;
    value = &copy;
  }
  graph.set_outputs(std::move(outputs));
}

}  // namespace nopal
