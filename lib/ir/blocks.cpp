#include "lib/ir/blocks.h"

#include "lib/support/error.h"

namespace nopal {

Node& end_of(const Node& block) {
  for (const auto& [user, index] : block.output().uses()) {
    if (user != nullptr && index == 0 && user->op().primitive() == ending_of(block.op().primitive())) return *user;
  }
  throw Error("the block that begins at '{}' has no end", block.output().name);
}

const Node* block_of(const Value& value) {
  const Node* producer = value.producer();
  return producer == nullptr || begins_block(*producer) ? producer : producer->block();
}

const Node* reading_block(const Node& node) { return ends_block(node) ? &beginning_of(node) : node.block(); }

bool lies_within(const Node* block, const Node* outer) {
  while (block != outer && block != nullptr) block = block->block();
  return block == outer;
}

const Node& last_to_need(const Node& node, size_t input) {
  const Node* last = &node;
  const bool is_scanned = node.is<schema::Loop>() && input >= 2U + node.op().table().primitive_as_Loop()->carried();
  if (is_scanned || node.is<schema::Else>()) last = &end_of(node);
  const Node* home = block_of(node.input(input));
  for (const Node* block = reading_block(node); block != home && block != nullptr; block = block->block()) {
    if (block->is<schema::Loop>()) last = &end_of(*block);
  }
  return *last;
}

}  // namespace nopal
