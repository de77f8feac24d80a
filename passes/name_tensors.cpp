// Gives every activation a name of its own, by which diff finds a tensor of the bundle in the float model.
//
// Inputs and outputs have their ports' names. Of other values that share the name of an ONNX tensor, the one that holds
// it keeps the name, and the rest get their primitive's as a suffix: "y.transpose", then "y.transpose.2".
#include <fmt/core.h>

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/graph_passes.h"

namespace nopal {
namespace {

// Later values are further along the lowering of an operator. But codes are what a report is about, and so come before
// the floats that are made from them.
bool has_better_claim(const Value& later, const Value& holder) {
  return later.type.quantization || !holder.type.quantization;
}

}  // namespace

void name_tensors(Graph& graph, PassContext& /*context*/) {
  std::unordered_map<std::string, const Value*> holders;
  for (const Value* input : graph.inputs()) holders.emplace(input->name, input);
  std::unordered_set<const Value*> ports(graph.inputs().begin(), graph.inputs().end());
  for (const auto& [name, value] : graph.outputs()) {
    if (ports.insert(value).second) holders.emplace(value->name = name, value);
  }

  std::vector<Value*> results;
  for (const Node& node : graph.nodes()) results.insert(results.end(), node.outputs().begin(), node.outputs().end());
  for (const Value* value : results) {
    const Value*& holder = holders[value->name];
    if (holder == nullptr || (!ports.contains(holder) && has_better_claim(*value, *holder))) holder = value;
  }

  std::unordered_map<std::string, int> times_used;
  for (Value* value : results) {
    if (holders.at(value->name) == value) continue;
    const std::string stem = value->name + "." + value->producer()->op().name();
    do {
      const int number = ++times_used[stem];
      value->name = number == 1 ? stem : fmt::format("{}.{}", stem, number);
    } while (!holders.emplace(value->name, value).second);
  }
}

}  // namespace nopal
