// The importer names every value of an operator's lowering after the operator's output. This pass renames those that
// don't hold that tensor, so that none of them is left with its name when the tensor itself is fused away.
#include <ranges>
#include <unordered_set>

#include "passes/graph_passes.h"

namespace nopal {
namespace {

bool only_rearranges(const Node& node) { return node.is<schema::Transpose>() || node.is<schema::Reshape>(); }

}  // namespace

void name_parts(Graph& graph, PassContext& /*context*/) {
  std::unordered_set<const Value*> parts;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (only_rearranges(node) && !parts.contains(&node.output())) continue;
    for (const Value* input : node.inputs()) {
      if (input->name == node.output().name) parts.insert(input);
    }
  }
  for (const Node& node : graph.nodes()) {
    for (Value* output : node.outputs()) {
      if (!parts.contains(output)) continue;
      output->name = only_rearranges(node) ? node.input().name : output->name + "." + node.op().name();
    }
  }
}

}  // namespace nopal
