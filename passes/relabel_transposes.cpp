// A transpose that moves only axes of size 1 becomes a reshape, which costs nothing. This comes after the choice of
// layout, which needs to see every transpose as one.
#include "passes/graph_passes.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

Rewrite transpose_as_reshape(Graph& graph, Node& node) {
  if (!node.is<schema::Transpose>() || !keeps_order(node.input().shape(), permutation_of(node))) return no_match;
  const Shape& shape = node.output().shape();
  graph.update(node, {schema::ReshapeT{}, node.inputs(), {shape.begin(), shape.end()}});
  return done;
}

}  // namespace

void relabel_transposes(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"transpose as reshape", transpose_as_reshape}}, context);
}

}  // namespace nopal
