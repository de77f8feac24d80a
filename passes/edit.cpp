#include "passes/edit.h"

#include <algorithm>
#include <utility>

namespace nopal {
namespace {

// The stage that gives the same result when its operand number `slot` changes places with the running value `x`.
std::optional<Stage> swap_with_operand(const Stage& stage, size_t slot, Value* x) {
  using enum Function;
  const auto& operands = stage.operands;
  switch (stage.function) {
    case add:
    case mul:
    case min:
    case max: return Stage{stage.function, {x}};
    case sub: return Stage{sub_from, {x}};
    case sub_from: return Stage{sub, {x}};
    case div: return Stage{div_into, {x}};
    case div_into: return Stage{div, {x}};
    case affine: return slot == 0 ? Stage{affine, {x, operands[1]}} : Stage{add_scaled, {x, operands[0]}};
    case add_scaled: return Stage{affine, {operands[1 - slot], x}};
    default: return std::nullopt;
  }
}

}  // namespace

void succeed(Graph& graph, Value& old, Value& heir) {
  heir.name = old.name;
  heir.type.quantization = old.type.quantization;
  graph.replace(old, heir);
}

std::shared_ptr<const Quantization> with_axis(const Quantization& quantization, int axis) {
  return std::make_shared<const Quantization>(Quantization{axis, quantization.scales, quantization.zeros});
}

std::optional<Computation> starting_from(const Node& elementwise, Value& x) {
  Computation computation = elementwise.computation();
  if (computation.inputs[0] == &x) return computation;
  if (computation.stages.empty()) return std::nullopt;

  Stage& first = computation.stages.front();
  const auto slot = std::ranges::find(first.operands, &x);
  if (slot == first.operands.end()) return std::nullopt;
  auto swapped = swap_with_operand(first, slot - first.operands.begin(), computation.inputs[0]);
  if (!swapped) return std::nullopt;
  first = std::move(*swapped);
  computation.inputs[0] = &x;
  return computation;
}

bool stages_keep_shape(const Node& node) {
  return !node.is<schema::Elementwise>() || node.input().shape() == node.output().shape();
}

}  // namespace nopal
