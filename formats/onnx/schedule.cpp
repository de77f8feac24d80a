#include "formats/onnx/schedule.h"

#include <ranges>
#include <unordered_map>

namespace nopal::importer {
namespace {

// For each name, the index of the node that makes it, or `no_node`.
using Definitions = std::unordered_map<std::string_view, size_t>;
constexpr size_t no_node = SIZE_MAX;

Definitions definitions(const OnnxGraph& graph) {
  Definitions defined;
  const auto define = [&](const std::string& name, size_t node) {
    if (!name.empty() && !defined.emplace(name, node).second) throw Error("tensor '{}' is defined twice", name);
  };
  for (const OnnxValue& input : graph.inputs) define(input.name, no_node);
  for (const OnnxTensor& tensor : graph.initializers) define(tensor.name, no_node);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const std::string& output : graph.nodes[node].outputs) define(output, node);
  }
  return defined;
}

// Its inputs, and what its subgraphs take from outside themselves.
std::vector<std::string_view> names_read(const OnnxNode& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const OnnxGraph* graph : node.subgraphs()) {
    const Definitions local = definitions(*graph);
    const auto capture = [&](std::string_view name) {
      if (!local.contains(name)) names.push_back(name);
    };
    for (const OnnxNode& inner : graph->nodes) std::ranges::for_each(names_read(inner), capture);
    for (const OnnxValue& output : graph->outputs) capture(output.name);
  }
  return names;
}

// A depth-first search with a stack of its own, because a graph may be a chain of any length.
std::vector<size_t> producers_first(const Definitions& defined,
                                    const std::vector<std::vector<std::string_view>>& reads) {
  enum class State : uint8_t { waiting, open, done };
  std::vector<State> states(reads.size());
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> stack;  // a node, and how many of its reads are dealt with
  const auto visit = [&](size_t node) {
    if (states[node] != State::waiting) return;
    states[node] = State::open;
    stack.emplace_back(node, 0);
  };
  for (size_t root = 0; root < reads.size(); ++root) {
    visit(root);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (next == reads[node].size()) {
        states[node] = State::done;
        order.push_back(node);
        stack.pop_back();
        continue;
      }
      const auto source = defined.find(reads[node][next++]);
      if (source == defined.end() || source->second == no_node) continue;
      if (states[source->second] == State::open) throw Error("the graph has a cycle through '{}'", source->first);
      visit(source->second);
    }
  }
  return order;
}

}  // namespace

Schedule schedule(const OnnxGraph& graph) {
  std::vector<std::vector<std::string_view>> reads(graph.nodes.size());
  std::ranges::transform(graph.nodes, reads.begin(), names_read);
  const std::vector<size_t> order = producers_first(definitions(graph), reads);

  Schedule result;
  for (const OnnxValue& output : graph.outputs) result.used.insert(output.name);
  const auto is_used = [&](const std::string& name) { return !name.empty() && result.used.contains(name); };
  for (const size_t node : std::views::reverse(order)) {
    if (std::ranges::none_of(graph.nodes[node].outputs, is_used)) continue;
    result.nodes.push_back(&graph.nodes[node]);
    result.used.insert(reads[node].begin(), reads[node].end());
  }
  std::ranges::reverse(result.nodes);
  return result;
}

}  // namespace nopal::importer
