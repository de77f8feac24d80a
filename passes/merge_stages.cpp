// Shortens each node's list of stages, towards the forms that the tuned kernels have inline.
#include <optional>
#include <utility>

#include "lib/ir/builder.h"
#include "passes/affine_map.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

Rewrite drop_idle_stage(Graph& graph, Node& node) {
  if (node.stages().empty() || !stages_keep_shape(node)) return no_match;
  Computation computation = node.computation();
  const size_t dropped = std::erase_if(computation.stages, [](const Stage& stage) {
    const auto map = affine_map_of(stage);
    return map && !map->scales() && !map->shifts();
  });
  if (dropped == 0) return no_match;
  graph.update(node, std::move(computation));
  return done;
}

std::optional<Stage> one_affine(const Builder& builder, const Stage& first, const Stage& second) {
  const auto a = affine_map_of(first), b = affine_map_of(second);
  if (!a || !b) return std::nullopt;
  const AffineMap both = a->then(*b);
  if (!both.is_finite()) return std::nullopt;
  Value& shift = both.shift_constant(builder, both.channels.size());
  if (!both.scales()) return Stage{Function::add, {&shift}};
  return Stage{Function::affine, {&both.scale_constant(builder, both.channels.size()), &shift}};
}

std::optional<Stage> one_clamp(const Builder& /*builder*/, const Stage& first, const Stage& second) {
  if (first.function == Function::max && second.function == Function::min) {
    return Stage{Function::clamp, {first.operands[0], second.operands[0]}};
  }
  if (first.function != Function::min || second.function != Function::max) return std::nullopt;
  const auto highest = scalar_of(*first.operands[0]), lowest = scalar_of(*second.operands[0]);
  if (lowest && highest && *lowest <= *highest) return Stage{Function::clamp, {second.operands[0], first.operands[0]}};
  return std::nullopt;
}

// (code - zero) * scale is exactly 0 at the zero point. One multiply-add leaves a trace there, which a comparison or a
// square root would show.
bool starts_by_dequantizing(const Node& node) {
  return node.is<schema::Elementwise>() && !is_float(node.input().type.element) &&
         node.stages()[0].function == Function::sub && node.stages()[1].function == Function::mul;
}

template <auto Merge>
Rewrite merge_neighbours(Graph& graph, Node& node) {
  if (node.stages().size() < 2 || !stages_keep_shape(node)) return no_match;
  const Builder builder{graph, node.output().name + ".operand"};
  Computation computation = node.computation();
  auto& stages = computation.stages;
  for (auto second = stages.begin() + (starts_by_dequantizing(node) ? 2 : 1); second != stages.end(); ++second) {
    if (auto merged = Merge(builder, second[-1], *second)) {
      second[-1] = std::move(*merged);
      stages.erase(second);
      graph.update(node, std::move(computation));
      return done;
    }
  }
  return no_match;
}

}  // namespace

void merge_stages(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"idle stage", drop_idle_stage},
               {"affine stages", merge_neighbours<one_affine>},
               {"clamp", merge_neighbours<one_clamp>}},
              context);
}

}  // namespace nopal
