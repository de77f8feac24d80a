#include "passes/selection/transformer_kernels.h"

#include <algorithm>

#include "lib/kernels/transformer_params.h"
#include "passes/selection/stage_routines.h"

namespace nopal {
namespace {

bool is_scaling_along_rows(const Stage& stage) {
  return (stage.function == Function::mul || stage.function == Function::add || stage.function == Function::affine) &&
         is_by_channel(stage);
}

template <class Params>
Binding bind_with_epilogue(const Binder& binder, const Node& node, std::string_view driver, Params params) {
  auto& [stages, is_chained] = params.epilogue;
  stages = stages_of(node);
  is_chained = stages.count > 1 || !std::ranges::all_of(node.stages(), is_scaling_along_rows) ? 1 : 0;
  Binding binding = binder.bind(driver, params);
  if (is_chained != 0) binding.routines.push_back(binder.routine("stages"));
  return binding;
}

}  // namespace

Binding bind_norm(const Binder& binder, const Node& node) {
  const schema::NormT norm = node.op().get<schema::Norm>();
  return bind_with_epilogue(binder, node, "norm",
                            kernels::NormParams{.epsilon = kernels::Real(norm.epsilon), .rms = norm.rms ? 1 : 0});
}

Binding bind_attention(const Binder& binder, const Node& node) {
  const schema::AttentionT attention = node.op().get<schema::Attention>();
  return bind_with_epilogue(binder, node, "attention",
                            kernels::AttentionParams{.heads = attention.heads,
                                                     .key_heads = attention.key_heads,
                                                     .scale = kernels::Real(attention.scale),
                                                     .softcap = kernels::Real(attention.softcap),
                                                     .causal = attention.causal ? 1 : 0,
                                                     .has_mask = node.computation().inputs.size() == 4 ? 1 : 0,
                                                     .mask_replaces = attention.mask_replaces ? 1 : 0});
}

Binding bind_rotary(const Binder& binder, const Node& node) {
  const schema::RotaryT rotary = node.op().get<schema::Rotary>();
  return binder.bind("rotary", kernels::RotaryParams{rotary.pairs, rotary.interleaved ? 1 : 0});
}

bool is_unpacked_matmul(const Node& node) {
  const schema::MatmulT matmul = node.op().get<schema::Matmul>();
  const Value& b = node.input(1);
  return node.input(0).type.element == ElementType::f32 && b.type.element == ElementType::f32 &&
         (!b.is_constant() || b.rank() > 2 || matmul.swap_a || matmul.swap_b);
}

Binding bind_unpacked_matmul(const Binder& binder, const Node& node) {
  const schema::MatmulT matmul = node.op().get<schema::Matmul>();
  return bind_with_epilogue(binder, node, "matmul",
                            kernels::MatmulParams{.swap_a = matmul.swap_a ? 1 : 0, .swap_b = matmul.swap_b ? 1 : 0});
}

}  // namespace nopal
