#include "lib/ir/set_sizes.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "lib/support/error.h"

namespace nopal {
namespace {

// Sizes, with all that they are made of.
class Mentions {
 public:
  void add(Dim dim) {
    if (dim.is_constant() || !expressions_.insert(dim.expression()).second) return;
    const auto layer = decompose(dim);
    if (const auto* operation = std::get_if<DimOperation>(&layer)) {
      add(operation->a);
      add(operation->b);
    }
  }
  bool contains(Dim dim) const { return expressions_.contains(dim.expression()); }

 private:
  std::unordered_set<const DimExpression*> expressions_;
};

}  // namespace

std::optional<Symbol> symbol_set_by(const Node& node) {
  if (!node.is<schema::SetSize>()) return std::nullopt;
  const auto layer = decompose(node.dims().front());
  const auto* symbol = std::get_if<Symbol>(&layer);
  return symbol != nullptr ? std::optional(*symbol) : std::nullopt;
}

bool sets_any_size(const Graph& graph) { return std::ranges::any_of(graph.nodes(), &Node::is<schema::SetSize>); }

bool follows_data(const Graph& graph, Dim size) {
  Mentions parts;
  parts.add(size);
  return !size.is_constant() && std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.is<schema::SetSize>() && parts.contains(node.dims().front());
  });
}

void erase_unused_sizes(Graph& graph) {
  for (bool changed = sets_any_size(graph); changed; graph.erase_unused()) {
    changed = false;
    Mentions later;
    for (Node& node : std::views::reverse(graph.nodes())) {
      if (symbol_set_by(node) && !later.contains(node.dims().front())) {
        graph.update(node, {schema::ReshapeT{}, {&node.input()}});  // all that is left of it is a copy
        changed = true;
      }
      for (const Dim dim : node.dims()) later.add(dim);
    }
  }
}

void verify_set_sizes(const Graph& graph) {
  if (!sets_any_size(graph)) return;
  Mentions earlier;
  for (const Value* input : graph.inputs()) {
    for (const Dim dim : input->shape()) earlier.add(dim);
  }
  for (const Node& node : graph.nodes()) {
    if (node.is<schema::SetSize>() && earlier.contains(node.dims().front())) {
      throw Error("the size {} is used or set before the node that sets it", to_string(node.dims().front()));
    }
    for (const Dim dim : node.dims()) earlier.add(dim);
  }
}

}  // namespace nopal
