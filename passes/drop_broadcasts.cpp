// Nodes that broadcast their inputs anyway read the small tensor, and not an expanded copy of it.
#include <algorithm>

#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// Whether the node's result is as large with `small` as that input.
bool keeps_its_shape(const Node& node, size_t input, const Value& small) {
  Shape shape = small.shape();
  for (size_t other = 0; other < node.inputs().size(); ++other) {
    if (other != input && !broadcast(shape, node.input(other).shape())) return false;
  }
  return shape == node.output().shape();
}

Rewrite drop_broadcast(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() && !node.is<schema::Arithmetic>() && !node.is<schema::Select>()) return no_match;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Node* expand = node.input(i).producer_if<schema::Broadcast>();
    if (expand == nullptr || !keeps_its_shape(node, i, expand->input())) continue;
    graph.set_input(node, i, expand->input());
    return done;
  }
  return no_match;
}

}  // namespace

void drop_broadcasts(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"implied broadcast", drop_broadcast}}, context);
}

}  // namespace nopal
