#include "passes/affine_map.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace nopal {
namespace {

bool is_float_constant(const Value& value) { return value.is_constant() && value.type.element == ElementType::f32; }

std::optional<Affine> affine_of(Function function, double a, double b) {
  switch (function) {
    case Function::add: return Affine{1, a};
    case Function::sub: return Affine{1, -a};
    case Function::sub_from: return Affine{-1, a};
    case Function::mul: return Affine{a, 0};
    case Function::div: return Affine{1 / a, 0};
    case Function::affine: return Affine{a, b};
    case Function::add_scaled: return Affine{1, a * b};
    default: return std::nullopt;
  }
}

Value& coefficients(const Builder& builder, const AffineMap& map, double Affine::* field, size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(map[i].*field);
  return count == 1 ? builder.scalar(values[0]) : builder.constant(Array::vector(std::move(values)));
}

}  // namespace

AffineMap AffineMap::then(const AffineMap& next) const {
  AffineMap both{std::vector<Affine>(std::max(channels.size(), next.channels.size()))};
  for (size_t i = 0; i < both.channels.size(); ++i) both.channels[i] = (*this)[i].then(next[i]);
  return both;
}

bool AffineMap::scales() const {
  return std::ranges::any_of(channels, [](const Affine& map) { return static_cast<float>(map.scale) != 1; });
}

bool AffineMap::shifts() const {
  return std::ranges::any_of(channels, [](const Affine& map) { return map.shift != 0; });
}

bool AffineMap::is_finite() const {
  constexpr double largest = std::numeric_limits<float>::max();
  return std::ranges::all_of(
      channels, [](const Affine& map) { return std::abs(map.scale) <= largest && std::abs(map.shift) <= largest; });
}

Value& AffineMap::scale_constant(const Builder& builder, size_t count) const {
  return coefficients(builder, *this, &Affine::scale, count);
}

Value& AffineMap::shift_constant(const Builder& builder, size_t count) const {
  return coefficients(builder, *this, &Affine::shift, count);
}

std::optional<AffineMap> affine_map_of(const Stage& stage) {
  const auto is_coefficient = [](const Value* operand) {
    return is_float_constant(*operand) && operand->rank() <= 1 && operand->constant().count() > 0;
  };
  if (stage.operands.empty() || !std::ranges::all_of(stage.operands, is_coefficient)) return std::nullopt;

  const auto a = stage.operands.front()->constant().values<float>();
  const auto b = stage.operands.back()->constant().values<float>();
  AffineMap map{std::vector<Affine>(std::max(a.size(), b.size()))};
  for (size_t i = 0; i < map.channels.size(); ++i) {
    const auto channel = affine_of(stage.function, a[i % a.size()], b[i % b.size()]);
    if (!channel) return std::nullopt;
    map.channels[i] = *channel;
  }
  if (!map.is_finite()) return std::nullopt;
  return map;
}

std::optional<float> scalar_of(const Value& value) {
  if (!is_float_constant(value) || value.constant().count() != 1) return std::nullopt;
  return value.constant().values<float>()[0];
}

}  // namespace nopal
