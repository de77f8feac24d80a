// Appends the stages of an elementwise node to those of the node that produces its input, so that the tensor between
// them is never stored: activations and residual adds join a convolution or matmul, and chains become one node.
#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "lib/primitives/primitive.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// Of the inputs that the node's stages could start from, the one that is computed last: then the others are ready.
Value* latest_fusable_input(const Node& node) {
  const size_t candidates = 1 + (node.stages().empty() ? 0 : node.stages()[0].operands.size());
  Value* latest = nullptr;
  for (Value* input : std::span(node.inputs()).first(candidates)) {
    const Node* producer = input->producer();
    if (producer == nullptr || !has_epilogue(producer->op().primitive())) continue;
    if (input->type.element != ElementType::f32 || input->shape() != node.output().shape()) continue;
    if (!starting_from(node, *input)) continue;
    if (latest == nullptr || latest->producer()->precedes(*producer)) latest = input;
  }
  return latest;
}

Fusion kind_of_fusion(const Node& producer, const Node& node) {
  if (producer.is<schema::Elementwise>()) return Fusion::elementwise_chain;
  const auto is_other_tensor = [&](const Value* input) { return !input->is_constant() && input != &producer.output(); };
  return std::ranges::any_of(node.inputs(), is_other_tensor) ? Fusion::residual : Fusion::activation;
}

// The kinds differ only in how they are counted and switched.
template <Fusion Kind>
Rewrite fuse_into_producer(Graph& graph, Node& node) {
  Value* x = node.is<schema::Elementwise>() ? latest_fusable_input(node) : nullptr;
  const auto tail = x != nullptr ? starting_from(node, *x) : std::nullopt;
  if (!tail || kind_of_fusion(*x->producer(), node) != Kind) return no_match;
  Node& producer = *x->producer();

  const auto is_late = [&](const Value* input) {
    return input->producer() != nullptr && producer.precedes(*input->producer());
  };
  if (producer.block() != node.block()) return declined("the producer is outside the branch or loop");
  if (!x->has_one_use()) return declined("the producer's output is also used elsewhere");
  if (std::ranges::any_of(node.inputs(), is_late)) return declined("an operand is computed after the producer");
  if (std::cmp_greater(producer.stages().size() + tail->stages.size(), max_stages)) return declined("too many stages");

  Computation fused = producer.computation();
  fused.stages.insert(fused.stages.end(), tail->stages.begin(), tail->stages.end());
  fused.stored_as = tail->stored_as;
  graph.update(producer, std::move(fused));
  succeed(graph, node.output(), *x);
  return done;
}

// With activations switched off, none may come in with a residual that it was chained to.
Rewrite fuse_bare_residual(Graph& graph, Node& node) {
  return node.stages().size() == 1 ? fuse_into_producer<Fusion::residual>(graph, node) : no_match;
}

}  // namespace

void fuse_epilogues(Graph& graph, PassContext& context) {
  using enum Fusion;
  apply_rules(
      graph,
      {{"activation", fuse_into_producer<activation>, activation},
       {"residual", context.config.allows(activation) ? fuse_into_producer<residual> : fuse_bare_residual, residual},
       {"elementwise chain", fuse_into_producer<elementwise_chain>, elementwise_chain}},
      context);
}

}  // namespace nopal
