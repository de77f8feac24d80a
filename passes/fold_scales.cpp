// Brings the scalings that quantization spells out together, for merge_stages to make one of them. Most layers then
// end as `affine` or `affine | add_scaled`, which the tuned kernels do in registers.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "lib/ir/builder.h"
#include "passes/affine_map.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// A clamp before the last scaling does nothing if its bounds would be stored as the first and the last code anyway.
Rewrite drop_saturated_clamp(Graph& graph, Node& node) {
  const size_t count = node.stages().size();
  if (node.computation().stored_as != ElementType::u8 || count < 2 || !stages_keep_shape(node)) return no_match;
  const auto& [function, bounds] = node.stages()[count - 2];
  const bool has_floor = function == Function::max || function == Function::clamp;
  const bool has_ceiling = function == Function::min || function == Function::clamp;
  const auto to_codes = affine_map_of(node.stages().back());
  if (!(has_floor || has_ceiling) || !to_codes) return no_match;

  const auto floor = has_floor ? scalar_of(*bounds.front()) : -INFINITY;
  const auto ceiling = has_ceiling ? scalar_of(*bounds.back()) : INFINITY;
  if (!floor || !ceiling) return declined("the bounds are not constant numbers");
  // Ties could round either way, and a zero point that was itself rounded from a tie puts the bounds on them.
  // But a model that is already quantized has decided which way they go.
  const double half_a_code = node.output().type.quantization ? 0.501 : 0.499;
  const auto saturates = [&](const Affine& code) {
    return code.scale > 0 && code(*floor) < half_a_code && code(*ceiling) > 255 - half_a_code;
  };
  if (!std::ranges::all_of(to_codes->channels, saturates)) return declined("the codes reach beyond the bounds");

  Computation computation = node.computation();
  computation.stages.erase(computation.stages.end() - 2);
  graph.update(node, std::move(computation));
  return done;
}

// For a stage that adds a computed tensor: what that is multiplied by.
std::optional<AffineMap> residual_scale(const Stage& stage) {
  if (stage.operands.empty() || stage.operands[0]->is_constant()) return std::nullopt;
  if (stage.function == Function::add_scaled) return affine_map_of({Function::mul, {stage.operands[1]}});
  return stage.function == Function::add ? std::optional(AffineMap{}) : std::nullopt;
}

// (x + y * k) * s + t  ==  (x * s + t) + y * (k * s)
Rewrite scale_before_residual(Graph& graph, Node& node) {
  const auto holds_codes = [](const Value* value) { return value->type.element == ElementType::u8; };
  if (!holds_codes(&node.output()) && std::ranges::none_of(node.inputs(), holds_codes)) return no_match;
  for (size_t i = 1; i < node.stages().size(); ++i) {
    const auto factor = residual_scale(node.stages()[i - 1]), scaling = affine_map_of(node.stages()[i]);
    if (!factor || !scaling) continue;
    const AffineMap both = factor->then(*scaling);
    if (!both.is_finite()) continue;

    // The kernels of layers take only whole vectors.
    const bool is_layer = !node.is<schema::Elementwise>() && node.output().shape().back().is_constant();
    const size_t count = is_layer ? node.output().shape().back().upper() : both.channels.size();
    Value& scale = both.scale_constant(Builder{graph, node.output().name + ":residual_scale"}, count);
    Computation computation = node.computation();
    computation.stages[i - 1] = node.stages()[i];
    computation.stages[i] = {Function::add_scaled, {node.stages()[i - 1].operands[0], &scale}};
    graph.update(node, std::move(computation));
    return done;
  }
  return no_match;
}

}  // namespace

void fold_scales(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"saturated clamp", drop_saturated_clamp}, {"scale before residual", scale_before_residual}},
              context);
}

}  // namespace nopal
