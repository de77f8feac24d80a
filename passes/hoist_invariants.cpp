// Moves out of a loop the work that is the same in every iteration. The rules that sink transposes leave such work too.
#include <algorithm>
#include <array>

#include "lib/ir/blocks.h"
#include "lib/primitives/primitive.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// A loop may run no times, and then what it holds must not fail: neither on its data, nor on its sizes.
bool never_fails(const Node& node) {
  using enum schema::Primitive;
  const schema::Primitive primitive = node.op().primitive();
  const bool takes_any_data =
      has_epilogue(primitive) || std::ranges::count(std::array{Reshape, Transpose, Slice, Concat, Pad, Cast, Broadcast,
                                                               Iota, Select, Reduce, Softmax, Pool},
                                                    primitive) > 0;
  const auto has_fixed_shape = [](const Value* value) { return value->shape().is_constant(); };
  const bool has_fixed_sizes =
      std::ranges::all_of(node.inputs(), has_fixed_shape) && std::ranges::all_of(node.dims(), &Dim::is_constant);
  const bool takes_any_sizes =
      std::ranges::count(std::array{Transpose, Concat, Cast, Matmul, Elementwise}, primitive) > 0;
  return takes_any_data && (has_fixed_sizes || takes_any_sizes);
}

Rewrite hoist_invariant(Graph& graph, Node& node) {
  const Node* outermost = nullptr;
  for (const Node* loop = node.block(); loop != nullptr && loop->is<schema::Loop>(); loop = loop->block()) {
    if (std::ranges::any_of(node.inputs(), [&](const Value* input) { return block_of(*input) == loop; })) break;
    outermost = loop;
  }
  if (outermost == nullptr || !never_fails(node)) return no_match;
  succeed(graph, node.output(), graph.add({}, node.computation(), outermost->output().producer()));
  return done;
}

}  // namespace

void hoist_invariants(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"loop invariant", hoist_invariant}}, context);
}

}  // namespace nopal
