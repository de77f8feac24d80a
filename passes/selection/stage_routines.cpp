#include "passes/selection/stage_routines.h"

#include <algorithm>

#include "lib/kernels/activations.h"

namespace nopal {
namespace {

bool has_tiny_result(const Node& node) {
  constexpr int64_t most_vectors = 2, widest_vector = 16;
  const Shape& shape = node.output().shape();
  if (shape.rank() == 0) return true;
  const Dim vectors_in_row = (shape.back() + (widest_vector - 1)) / widest_vector;
  return (shape.count(0, shape.rank() - 1) * vectors_in_row).upper() <= most_vectors;
}

}  // namespace

kernels::Stages stages_of(const Node& node) {
  kernels::Stages stages;
  for (const Stage& stage : node.stages()) stages.functions[stages.count++] = stage.function;
  return stages;
}

bool is_by_channel(const Stage& stage) {
  return std::ranges::all_of(stage.operands, [](const Value* operand) {
    const Shape& shape = operand->shape();
    return operand->type.element == ElementType::f32 && (shape.rank() == 0 || shape.count() == shape.back());
  });
}

bool is_one_activation(std::span<const Stage> stages) {
  const bool has_form = stages.size() == 1 || (stages.size() == 2 && stages[1].function == Function::affine);
  return has_form && std::ranges::count(kernels::activations, stages[0].function) > 0 &&
         std::ranges::all_of(stages, is_by_channel);
}

void shorten_stages(Graph& graph, const Binder& binder) {
  for (Node& node : graph.nodes()) {
    if (node.binding && has_tiny_result(node))
      std::ranges::replace(node.binding->routines, binder.routine("stages"), binder.routine("stages_short"));
  }
}

}  // namespace nopal
