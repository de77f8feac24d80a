#include "passes/formula.h"

#include "passes/affine_map.h"

namespace nopal {

Formula::Formula(Value& value) : value_(&value) {
  if (value.type.element != ElementType::f32) return;
  node_ = value.producer_if<schema::Elementwise>();
  if (node_ != nullptr && node_->input().type.element == ElementType::f32) stages_ = node_->stages().size();
}

Formula Formula::after(const Node& elementwise, size_t stages) {
  if (stages == 0) return elementwise.input();
  return stages == elementwise.stages().size() ? Formula(elementwise.output()) : Formula(elementwise, stages);
}

std::optional<float> Formula::scalar() const { return value_ != nullptr ? scalar_of(*value_) : std::nullopt; }

std::optional<Formula> Formula::argument_of(Function function) const {
  const Stage* stage = last_stage();
  if (stage == nullptr) return std::nullopt;
  const bool is_square = stage->function == Function::mul && argument().value() == stage->operands[0];
  if (stage->function == function || (function == Function::square && is_square)) return argument();
  return std::nullopt;
}

std::vector<std::pair<Formula, Formula>> Formula::sides_of(Function function) const {
  const Stage* stage = last_stage();
  const Function mirrored = function == Function::sub   ? Function::sub_from
                            : function == Function::div ? Function::div_into
                                                        : function;
  std::vector<std::pair<Formula, Formula>> sides;
  if (stage != nullptr && stage->function == function) sides.emplace_back(argument(), *stage->operands[0]);
  if (stage != nullptr && stage->function == mirrored) sides.emplace_back(*stage->operands[0], argument());
  return sides;
}

std::optional<std::pair<Formula, double>> Formula::as_multiple() const {
  const auto map = last_stage() != nullptr ? affine_map_of(*last_stage()) : std::nullopt;
  if (!map || map->channels.size() != 1 || map->shifts()) return std::nullopt;
  return {{argument(), (*map)[0].scale}};
}

}  // namespace nopal
