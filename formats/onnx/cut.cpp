#include "formats/onnx/cut.h"

#include <algorithm>
#include <string_view>

#include "formats/onnx/flags.h"
#include "formats/onnx/schedule.h"
#include "lib/support/suggest.h"

namespace nopal::importer {
namespace {

// The latest first, since a cut is usually near the end.
std::vector<std::string> tensor_names(const OnnxGraph& graph) {
  std::vector<std::string> names;
  for (const OnnxTensor& tensor : graph.initializers) names.push_back(tensor.name);
  for (const OnnxValue& input : graph.inputs) names.push_back(input.name);
  for (const OnnxNode& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  std::ranges::reverse(names);
  return names;
}

bool has_node_making(const OnnxGraph& graph, const std::string& name) {
  return std::ranges::any_of(graph.nodes, [&](const OnnxNode& node) {
    const auto makes_it = [&](const OnnxGraph* inner) { return has_node_making(*inner, name); };
    return std::ranges::count(node.outputs, name) > 0 || std::ranges::any_of(node.subgraphs(), makes_it);
  });
}

Error unknown_tensor(const OnnxGraph& graph, const std::string& name) {
  if (name.empty()) return Error("--outputs has an empty name").advise("write it as in --outputs boxes,scores");
  if (has_node_making(graph, name)) {
    return Error("--outputs: '{}' lies inside a branch or a loop", name).advise("name a tensor of the main graph");
  }
  const auto node = std::ranges::find(graph.nodes, name, &OnnxNode::name);
  if (node != graph.nodes.end() && !node->outputs.empty()) {
    return Error("--outputs: '{}' is a node, not a tensor", name).advise("did you mean '{}'?", node->outputs[0]);
  }
  return Error("--outputs: the model has no tensor named '{}'", name).advise("{}", suggest(name, tensor_names(graph)));
}

}  // namespace

void cut_graph(OnnxGraph& graph, const std::vector<std::string>& wanted) {
  const std::vector<std::string> names = tensor_names(graph);
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  std::set<std::string> taken;
  graph.outputs.clear();
  for (const std::string& text : wanted) {
    for (const std::string& name : known.contains(text) ? std::vector{text} : split_at_commas(text)) {
      if (!known.contains(name)) throw unknown_tensor(graph, name);
      if (!taken.insert(name).second) throw Error("--outputs gives '{}' twice", name).advise("give it once");
      graph.outputs.push_back({name});
    }
  }
}

std::set<std::string> unneeded_inputs(const OnnxGraph& graph, size_t state_count) {
  const Schedule order = schedule(graph);
  std::set<std::string> unneeded;
  for (const OnnxValue& input : std::span(graph.inputs).first(graph.inputs.size() - state_count)) {
    if (!order.used.contains(input.name)) unneeded.insert(input.name);
  }
  return unneeded;
}

}  // namespace nopal::importer
