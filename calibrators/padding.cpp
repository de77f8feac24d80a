#include "calibrators/padding.h"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "lib/ir/blocks.h"
#include "lib/ir/excerpt.h"
#include "lib/ir/interpret.h"
#include "lib/primitives/primitive.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

// Exporters hide a key with -10000 or less, and no bias comes near.
constexpr float highest_hiding_entry = -1000;

// The nodes that compute a mask, in order, unless it takes more than cheap ones outside any block.
std::optional<std::vector<const Node*>> mask_makers(const Value& mask) {
  constexpr size_t most_nodes = 256;
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> seen;
  for (std::vector<const Value*> pending{&mask}; !pending.empty();) {
    const Node* node = pending.back()->producer();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    const bool is_layer = has_epilogue(node->op().primitive()) && !node->is<schema::Elementwise>();
    const bool is_opaque = node->is<schema::Custom>() || is_marker(*node);
    if (is_layer || is_opaque || node->block() != nullptr || nodes.size() == most_nodes) return std::nullopt;
    nodes.push_back(node);
    pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
  }
  std::ranges::sort(nodes, [](const Node* a, const Node* b) { return a->precedes(*b); });
  return nodes;
}

// A graph with the same inputs as the whole, and those nodes.
Graph graph_of_mask(const Graph& whole, const std::vector<const Node*>& nodes, const Value& mask) {
  Excerpt part;
  for (const Value* input : whole.inputs()) part.twin(*input);
  for (const Node* node : nodes) part.add(*node);
  part.graph.add_output("mask", part.twin(mask));
  return std::move(part.graph);
}

Dim token_count(const Value& heads) { return heads.shape()[heads.rank() - 2]; }

}  // namespace

bool Padding::is_in(const Shape& shape) const {
  if (is_real.empty() || shape.rank() < 2) return false;
  return shape.rank() == 2 ? shape[0] == batch * tokens : shape[0] == batch && shape[1] == tokens;
}

Array Padding::removed_from(const Array& array) const {
  const bool is_flat = array.shape.size() == 2;
  const int64_t length = is_flat ? array.shape[0] / sentences : array.shape[1], keys = std::ssize(is_real) / sentences;
  if (array.count() == 0 || length > keys) return array;
  const auto position_bytes = static_cast<int64_t>(array.bytes.size()) / (sentences * length);
  std::vector<std::byte> kept;
  for (int64_t position = 0; position < sentences * length; ++position) {
    const std::byte* first = array.bytes.data() + position * position_bytes;
    if (is_real[position / length * keys + keys - length + position % length])
      kept.insert(kept.end(), first, first + position_bytes);
  }
  std::vector<int64_t> shape = array.shape;
  shape[0] = 1;
  shape[is_flat ? 0 : 1] = std::ssize(kept) / position_bytes;
  return {array.element, std::move(shape), Bytes::own(std::move(kept))};
}

PaddingFinder::PaddingFinder(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.is<schema::SetSize>()) return;  // a later mask may have a size that only the whole model can find
    if (node.is<schema::Attention>() && node.computation().inputs.size() == 4 && adopt_mask_of(node, graph)) return;
  }
}

bool PaddingFinder::adopt_mask_of(const Node& attention, const Graph& graph) {
  const Value &mask = attention.input(3), &keys = attention.input(1);
  const Dim batch = keys.shape()[0];
  const bool spans_batch = batch == (mask.rank() == 4 ? mask.shape()[0] : 1);
  if (mask.is_constant() || mask.rank() == 0 || mask.shape().back() != token_count(keys) || !spans_batch) return false;
  const auto nodes = mask_makers(mask);
  if (!nodes) return false;
  Graph part = graph_of_mask(graph, *nodes, mask);
  for (const Value* input : part.inputs()) {
    if (!input->uses().empty()) mask_inputs_.push_back(input->name);
  }
  if (mask_inputs_.empty()) return false;
  mask_ = std::move(part);
  batch_ = batch;
  // After a cache, the model's own tokens are the last keys.
  const bool has_cache =
      keys.producer_if<schema::Concat>() != nullptr || keys.producer_if<schema::Scatter>() != nullptr;
  tokens_ = token_count(has_cache ? attention.input(0) : keys);
  return true;
}

Padding PaddingFinder::find(std::span<const Array> inputs) const {
  if (mask_inputs_.empty()) return {};
  Array mask;
  try {
    mask = interpret(mask_, inputs).front();
  } catch (const Error&) {
    return {};  // the run of the whole model will say better what is wrong with this sample
  }
  if (mask.count() == 0) return {};
  const int64_t sentences = mask.shape.size() == 4 ? mask.shape[0] : 1, keys = mask.shape.back();
  const int64_t rows = mask.count() / keys / sentences;
  const auto entries = mask.values<float>();
  std::vector<bool> is_real(sentences * keys);
  for (int64_t row = 0; row < sentences * rows; ++row) {
    for (int64_t key = 0; key < keys; ++key) {
      if (!(entries[row * keys + key] <= highest_hiding_entry)) is_real[row / rows * keys + key] = true;
    }
  }
  // A mask that hides everything tells nothing.
  if (std::ranges::count(is_real, is_real.front()) == std::ssize(is_real)) return {};
  return {batch_, tokens_, sentences, std::move(is_real)};
}

}  // namespace nopal
