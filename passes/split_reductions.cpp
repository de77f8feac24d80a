// The tuned kernel reduces the last axis, or one run of the others. Any other reduction becomes a few of those.
#include <algorithm>
#include <numeric>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// Over the axes [first, end). Where nothing lies within them they become one last axis, so that vectors run along it.
Value& reduce_run(const Builder& builder, Value& x, schema::ReduceKind kind, int first, int end) {
  const Shape& shape = x.shape();
  if (shape.count(end, x.rank()) != 1) {
    std::vector<int> axes(end - first);
    std::iota(axes.begin(), axes.end(), first);
    return builder.add({schema::ReduceT{.kind = kind, .axes = axes}, {&x}});
  }
  Shape rows(shape.begin(), shape.begin() + first);
  rows.push_back(shape.count(first, end));
  return builder.add({schema::ReduceT{.kind = kind, .axes = {first}}, {&builder.reshape(x, rows)}});
}

Rewrite split_reduction(Graph& graph, Node& node) {
  if (!node.is<schema::Reduce>()) return no_match;
  const schema::ReduceT params = node.op().get<schema::Reduce>();
  const std::vector<int>& axes = params.axes;
  const Shape shape = node.input().shape();
  if (axes.empty() || axes[0] == shape.rank() - 1) return no_match;
  const bool is_one_run = axes.back() - axes[0] + 1 == std::ssize(axes);
  if (is_one_run && shape.count(axes.back() + 1, shape.rank()) != 1) return no_match;

  // From the innermost run. One may pass over axes of size 1.
  const Builder builder{graph, node.output().name, &node};
  Value* x = &node.input();
  for (auto axis = axes.rbegin(); axis != axes.rend();) {
    const int end = *axis + 1;
    int first = *axis;
    for (++axis; axis != axes.rend() && shape.count(*axis + 1, first) == 1; ++axis) first = *axis;
    x = &reduce_run(builder, *x, params.kind, first, end);
  }
  succeed(graph, node.output(), builder.reshape(*x, node.output().shape()));
  return done;
}

}  // namespace

void split_reductions(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"reduction by runs", split_reduction}}, context);
}

}  // namespace nopal
