#include "passes/selection/stage_routines.h"

#include <algorithm>

#include "lib/kernels/activations.h"
#include "lib/kernels/walk_params.h"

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

bool is_one_activation(std::span<const Stage> stages) {
  const auto is_for_channels = [](const Value* operand) {
    const Shape& shape = operand->shape();
    return operand->type.element == ElementType::f32 && (shape.rank() == 0 || shape.count() == shape.back());
  };
  if (stages.empty() || stages.size() > 2 || std::ranges::count(kernels::activations, stages[0].function) == 0)
    return false;
  return std::ranges::all_of(stages[0].operands, is_for_channels) &&
         (stages.size() == 1 ||
          (stages[1].function == Function::affine && std::ranges::all_of(stages[1].operands, is_for_channels)));
}

void choose_stage_routines(Graph& graph, const Binder& binder) {
  const std::string general = binder.routine("stages");
  std::vector<std::string*> others;
  bool all_are_plain = true;
  for (Node& node : graph.nodes()) {
    if (!node.binding) continue;
    const auto routine = std::ranges::find(node.binding->routines, general);
    if (routine == node.binding->routines.end()) continue;
    if (has_tiny_result(node)) {
      *routine = binder.routine("stages_short");
    } else {
      others.push_back(&*routine);
      all_are_plain = all_are_plain && std::ranges::all_of(node.stages(), kernels::is_plain, &Stage::function);
    }
  }
  if (!all_are_plain) return;
  for (std::string* routine : others) *routine = binder.routine("stages_plain");
}

}  // namespace nopal
