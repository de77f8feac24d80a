// Moves a reshape that stands between a producer and its bias or activation to after them, so that they can fuse.
#include <algorithm>
#include <span>
#include <utility>

#include "lib/ir/builder.h"
#include "lib/primitives/primitive.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// f(reshape(x))  ==  reshape(f(x)), where f has only scalars, or vectors along a last axis that the reshape keeps.
Rewrite sink_reshape(Graph& graph, Node& node) {
  const Node* reshape = node.is<schema::Elementwise>() ? node.input().producer_if<schema::Reshape>() : nullptr;
  if (reshape == nullptr || !reshape->output().has_one_use() || !stages_keep_shape(node)) return no_match;
  Value& x = reshape->input();
  if (x.producer() == nullptr || !has_epilogue(x.producer()->op().primitive()) || !x.has_one_use()) return no_match;
  if (x.producer()->block() != node.block()) return no_match;

  Value& result = node.output();
  const bool keeps_rows = x.rank() > 0 && result.rank() > 0 && x.shape().back() == result.shape().back();
  const auto still_fits = [&](const Value* operand) { return operand->rank() <= (keeps_rows ? 1 : 0); };
  if (!std::ranges::all_of(std::span(node.inputs()).subspan(1), still_fits)) return no_match;
  const auto& quantization = result.type.quantization;
  const bool is_per_channel = quantization && !quantization->is_per_tensor();
  if (is_per_channel && (!keeps_rows || quantization->axis != result.rank() - 1)) return no_match;

  const Builder builder{graph, result.name, &node};
  Computation computation = node.computation();
  computation.inputs[0] = &x;
  Value& early = builder.add(std::move(computation));
  if (quantization) early.type.quantization = with_axis(*quantization, is_per_channel ? x.rank() - 1 : 0);
  succeed(graph, result, builder.reshape(early, result.shape()));
  return done;
}

}  // namespace

void sink_reshapes(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"reshape past a stage", sink_reshape}}, context);
}

}  // namespace nopal
