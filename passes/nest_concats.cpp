// concat(a, b, c) after concat(a, b) becomes concat(concat(a, b), c). A tensor can lie inside only one result, so this
// is what lets all of a DenseNet block grow in one buffer with no copies.
#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "passes/graph_passes.h"

namespace nopal {
namespace {

using ConcatStart = std::tuple<const Node*, int, const Value*, const Value*>;  // block, axis and first two pieces
using ConcatsByStart = std::map<ConcatStart, Node*>;

// Replaces leading pieces with the earlier concat that joins them, for as long as there is one.
std::vector<Value*> reuse_prefixes(const Node& concat, int axis, const ConcatsByStart& earlier) {
  std::vector<Value*> pieces = concat.inputs();
  std::span<Value*> rest = pieces;
  while (rest.size() > 2) {
    const auto found = earlier.find({concat.block(), axis, rest[0], rest[1]});
    if (found == earlier.end()) break;
    const std::vector<Value*>& prefix = found->second->inputs();
    if (prefix.size() >= rest.size() || !std::ranges::equal(prefix, rest.first(prefix.size()))) break;
    rest = rest.subspan(prefix.size() - 1);
    rest[0] = &found->second->output();
  }
  return {rest.begin(), rest.end()};
}

}  // namespace

void nest_concats(Graph& graph, PassContext& /*context*/) {
  ConcatsByStart earlier;
  for (Node& node : graph.nodes()) {
    if (!node.is<schema::Concat>() || node.inputs().size() < 2) continue;
    const int axis = node.op().get<schema::Concat>().axis;
    std::vector<Value*> pieces = reuse_prefixes(node, axis, earlier);
    if (pieces != node.inputs()) graph.update(node, {node.op(), std::move(pieces)});
    earlier.try_emplace({node.block(), axis, &node.input(0), &node.input(1)}, &node);
  }
}

}  // namespace nopal
