// The symbols that SetSize nodes give their values. Later nodes depend on such a node through their dims alone, so the
// graph never erases one by itself, and no pass may move a node to before the SetSize of one of its symbols.
#pragma once

#include <optional>

#include "lib/ir/graph.h"
#include "lib/ir/symbolic.h"

namespace nopal {

std::optional<Symbol> symbol_set_by(const Node& node);
bool sets_any_size(const Graph& graph);

// Whether the size depends on a symbol that one of the graph's nodes sets.
bool follows_data(const Graph& graph, Dim size);

// Erases the SetSize nodes whose symbols no other node has in its dims, and whatever only they used.
void erase_unused_sizes(Graph& graph);

// Throws if a symbol is set twice, or after it has been used.
void verify_set_sizes(const Graph& graph);

}  // namespace nopal
