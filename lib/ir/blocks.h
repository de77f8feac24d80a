// The blocks that markers make of a graph's nodes. A block is known by the marker that begins it.
#pragma once

#include <unordered_set>

#include "lib/ir/graph.h"
#include "lib/primitives/markers.h"

namespace nopal {

using Blocks = std::unordered_set<const Node*>;

inline bool is_marker(const Node& node) { return is_marker(node.op().primitive()); }
inline bool begins_block(const Node& node) { return begins_block(node.op().primitive()); }
inline bool ends_block(const Node& node) { return ends_block(node.op().primitive()); }

// The marker that ends a block. Throws if there is none.
Node& end_of(const Node& block);

// The marker that began the block which this one ends.
inline Node& beginning_of(const Node& end) { return *end.input().producer(); }

// The block in which a value is made, and the one in which a node reads its inputs. Null is the graph itself.
const Node* block_of(const Value& value);
const Node* reading_block(const Node& node);

// Whether one block is the other or lies inside it.
bool lies_within(const Node* block, const Node* outer);

// Whether the node may read a value that is made before it.
inline bool is_visible(const Value& value, const Node& node) {
  return lies_within(reading_block(node), block_of(value));
}

// The last node for which an input must be kept on this node's account. That is a later marker if a loop brings the
// run back to read it again, or if it is the result of a first branch, which waits for the second.
const Node& last_to_need(const Node& node, size_t input);

}  // namespace nopal
