// Common subexpressions: keeps the first of equal small constants, and of nodes that compute the same thing.
#include <algorithm>
#include <functional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "lib/ir/blocks.h"
#include "passes/graph_passes.h"

namespace nopal {
namespace {

// Comparing larger ones would read every weight of the model.
constexpr size_t most_compared_bytes = 4096;

struct HashOfContents {
  size_t operator()(const Value* constant) const {
    size_t hash = std::hash<std::string_view>{}(constant->constant().bytes.text());
    for (const int64_t size : constant->constant().shape) hash = hash * 1000003 + size;
    return hash;
  }
};

struct SameContents {
  bool operator()(const Value* a, const Value* b) const {
    const Array &x = a->constant(), &y = b->constant();
    return x.element == y.element && x.shape == y.shape && x.bytes.text() == y.bytes.text();
  }
};

void merge_constants(Graph& graph) {
  std::vector<Value*> constants;
  std::unordered_set<const Value*> listed(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    for (Value* input : node.inputs()) {
      const bool is_plain = input->is_constant() && !input->type.quantization && !input->type.packing;
      if (is_plain && input->constant().bytes.size() <= most_compared_bytes && listed.insert(input).second) {
        constants.push_back(input);
      }
    }
  }

  std::unordered_set<Value*, HashOfContents, SameContents> kept(constants.size());
  for (Value* constant : constants) {
    if (const auto [first, is_new] = kept.insert(constant); !is_new) graph.replace(*constant, **first);
  }
}

struct HashOfWork {
  size_t operator()(const Node* node) const {
    size_t hash = std::hash<std::string_view>{}(node->op().bytes());
    const auto mix = [&](size_t value) { hash = hash * 1000003 + value; };
    for (const Value* input : node->inputs()) mix(std::hash<const Value*>{}(input));
    for (const Stage& stage : node->stages()) mix(static_cast<size_t>(stage.function));
    for (const Dim dim : node->dims()) mix(dim.upper());
    return hash;
  }
};

struct SameWork {
  bool operator()(const Node* a, const Node* b) const {
    const auto same_meaning = [](const Value* x, const Value* y) {
      const auto &p = x->type.quantization, &q = y->type.quantization;
      return p == q || (p && q && *p == *q);
    };
    return a->computation() == b->computation() && std::ranges::equal(a->outputs(), b->outputs(), same_meaning);
  }
};

}  // namespace

void merge_duplicates(Graph& graph, PassContext& /*context*/) {
  merge_constants(graph);

  std::unordered_set<Node*, HashOfWork, SameWork> seen(graph.nodes().size());
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (node.outputs().size() != 1 || is_marker(node)) continue;
    const auto [first, is_new] = seen.insert(&node);
    if (is_new) continue;
    if (is_visible((*first)->output(), node)) {
      graph.replace(node.output(), (*first)->output());
    } else {  // its block has ended
      seen.erase(first);
      seen.insert(&node);
    }
  }
}

}  // namespace nopal
