// Groups too small to fill a panel of weights are joined, with zeros between them. The packed weights are no larger,
// and the kernel has fewer, longer rows to gather. Only in integer layers: in float, zero times an infinity is not
// zero.
#include <algorithm>
#include <vector>

#include "lib/kernels/params.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// The weights for groups that are each `factor` of the old ones.
Array block_diagonal(const Array& weights, int64_t outputs_in_group, int64_t factor) {
  const int64_t channels = weights.shape.back(), rows = weights.count() / channels, taps = rows / weights.shape[0];
  std::vector<int8_t> widened(weights.count() * factor);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t block = row / taps / outputs_in_group % factor;
    std::ranges::copy(weights.values<int8_t>().subspan(row * channels, channels),
                      widened.begin() + (row * factor + block) * channels);
  }
  std::vector<int64_t> shape = weights.shape;
  shape.back() *= factor;
  return Array::of(std::move(shape), std::move(widened));
}

Rewrite merge_groups(Graph& graph, Node& node) {
  if (!node.is<schema::Conv>() || !node.input(1).is_constant() || node.input(1).type.element != ElementType::i8)
    return no_match;
  const Array& weights = node.input(1).constant();
  schema::ConvT params = node.op().get<schema::Conv>();
  const int64_t outputs_in_group = weights.shape[0] / params.groups;
  const bool is_depthwise = outputs_in_group == 1 && weights.shape.back() == 1;
  if (is_depthwise || weights.count() == 0) return no_match;

  int64_t factor = kernels::panel_columns / outputs_in_group;
  while (factor > 1 && params.groups % factor != 0) --factor;
  if (factor <= 1) return no_match;

  params.groups /= static_cast<int>(factor);
  Computation merged = node.computation();
  merged.op = std::move(params);
  merged.inputs[1] = &graph.add_constant(node.input(1).name, block_diagonal(weights, outputs_in_group, factor));
  graph.update(node, std::move(merged));
  return done;
}

}  // namespace

void merge_small_groups(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"small groups", merge_groups}}, context);
}

}  // namespace nopal
