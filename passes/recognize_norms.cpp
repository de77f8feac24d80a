// LayerNorm and RMSNorm from their parts. Every spelling has an inverse deviation, 1 / sqrt(variance + epsilon), so the
// pass first learns from that what is normalized, and then looks at how it is applied.
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/primitives/primitive.h"
#include "passes/edit.h"
#include "passes/formula.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

struct MeanOf {
  Value* terms;
  std::vector<int> axes;

  friend bool operator==(const MeanOf&, const MeanOf&) = default;
};

Dim reduced_count(const MeanOf& mean) {
  Dim count = 1;
  for (const int axis : mean.axes) count = count * mean.terms->shape()[axis];
  return count;
}

// A mean, or a sum that is divided by its count.
std::optional<MeanOf> as_mean(const Formula& formula) {
  const auto multiple = formula.as_multiple();
  const Value* reduced = multiple ? multiple->first.value() : formula.value();
  const Node* node = reduced != nullptr ? reduced->producer_if<schema::Reduce>() : nullptr;
  if (node == nullptr || node->input().type.element != ElementType::f32) return std::nullopt;
  const schema::ReduceT reduce = node->op().get<schema::Reduce>();
  if (reduce.axes.empty() || reduce.kind != (multiple ? schema::ReduceKind::sum : schema::ReduceKind::mean))
    return std::nullopt;
  MeanOf mean{&node->input(), reduce.axes};
  const Dim count = reduced_count(mean);
  if (multiple && (!count.is_constant() || std::abs(multiple->second * static_cast<double>(count.upper()) - 1) > 1e-6))
    return std::nullopt;
  return mean;
}

// For x - mean(x).
std::optional<MeanOf> as_centred(const Formula& formula) {
  for (const auto& [x, subtracted] : formula.sides_of(Function::sub)) {
    if (auto mean = as_mean(subtracted); mean && mean->terms == x.value()) return mean;
  }
  return std::nullopt;
}

// For mean(x^2), the mean that x would have.
std::optional<MeanOf> as_mean_square(const Formula& formula) {
  const auto mean = as_mean(formula);
  const auto root = mean ? Formula(*mean->terms).argument_of(Function::square) : std::nullopt;
  if (!mean || !root || root->value() == nullptr) return std::nullopt;
  return MeanOf{root->value(), mean->axes};
}

struct Deviation {
  MeanOf of;
  bool rms = false;
  float epsilon = 0;
  Value* gain = nullptr;  // a constant by which its inverse has been multiplied
};

// mean(x^2), mean((x - mean(x))^2), or mean(x^2) - mean(x)^2, perhaps kept from going negative.
std::optional<Deviation> as_variance(Formula formula) {
  if (const auto power = as_mean_square(formula)) {
    const auto centred = as_centred(*power->terms);
    return centred && centred->axes == power->axes ? Deviation{*centred} : Deviation{*power, true};
  }
  for (const auto& [difference, floor] : formula.sides_of(Function::max)) {
    if (floor.scalar() == 0.0F) formula = difference;
  }
  for (const auto& [first, second] : formula.sides_of(Function::sub)) {
    const auto power = as_mean_square(first);
    const auto mean = second.argument_of(Function::square);
    if (power && mean && as_mean(*mean) == power) return Deviation{*power};
  }
  return std::nullopt;
}

std::optional<Deviation> as_deviation(const Formula& formula) {
  const auto radicand = formula.argument_of(Function::sqrt);
  if (!radicand) return std::nullopt;
  for (const auto& [variance, added] : radicand->sides_of(Function::add)) {
    const auto epsilon = added.scalar();
    auto deviation = as_variance(variance);
    if (!epsilon || !deviation) continue;
    deviation->epsilon = *epsilon;
    return deviation;
  }
  return as_variance(*radicand);
}

std::optional<Deviation> as_bare_inverse(const Formula& formula) {
  for (const auto& [one, deviation] : formula.sides_of(Function::div)) {
    if (one.scalar() == 1.0F) return as_deviation(deviation);
  }
  return std::nullopt;
}

std::optional<Deviation> as_inverse_deviation(const Formula& formula) {
  for (const auto& [inverse, gain] : formula.sides_of(Function::mul)) {
    auto deviation = as_bare_inverse(inverse);
    if (!deviation || gain.value() == nullptr || !gain.value()->is_constant()) continue;
    deviation->gain = gain.value();
    return deviation;
  }
  return as_bare_inverse(formula);
}

struct Normalized {
  Deviation deviation;
  Value* bias = nullptr;
};

// (x - mean) / deviation, or a product with the inverse. RMSNorm has x alone.
std::optional<Normalized> as_quotient(const Formula& formula) {
  for (const Function function : {Function::div, Function::mul}) {
    for (const auto& [x, other] : formula.sides_of(function)) {
      const auto deviation = function == Function::div ? as_deviation(other) : as_inverse_deviation(other);
      if (deviation && (deviation->rms ? x.value() == deviation->of.terms : as_centred(x) == deviation->of))
        return {{*deviation}};
    }
  }
  return std::nullopt;
}

// For bias - mean * inverse, that bias.
Value* bias_in_shift(const Formula& shift, const MeanOf& mean, const Formula& inverse) {
  for (const auto& [bias, product] : shift.sides_of(Function::sub)) {
    for (const auto& [first, second] : product.sides_of(Function::mul)) {
      if (second == inverse && as_mean(first) == mean) return bias.value();
    }
  }
  return nullptr;
}

// TensorFlow's x * inverse + (bias - mean * inverse).
std::optional<Normalized> as_scaled_and_shifted(const Formula& formula) {
  for (const auto& [scaled, shift] : formula.sides_of(Function::add)) {
    for (const auto& [x, inverse] : scaled.sides_of(Function::mul)) {
      const auto deviation = as_inverse_deviation(inverse);
      if (!deviation || deviation->rms || x.value() != deviation->of.terms) continue;
      if (Value* bias = bias_in_shift(shift, deviation->of, inverse)) return {{*deviation, bias}};
    }
  }
  return std::nullopt;
}

Rewrite recognize_norm(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() || node.stages().empty()) return no_match;
  const Formula start = Formula::after(node, 1);
  auto found = as_quotient(start);
  if (!found) found = as_scaled_and_shifted(start);
  if (!found) return no_match;
  const auto& [mean, rms, epsilon, gain] = found->deviation;
  const Shape shape = mean.terms->shape();
  if (shape != node.output().shape()) return no_match;
  const Dim length = shape.count(mean.axes[0], shape.rank());
  if (length != reduced_count(mean)) return declined("it doesn't normalize along the last axes");

  std::vector<Stage> stages;
  if (gain != nullptr) stages.push_back({Function::mul, {gain}});
  if (found->bias != nullptr) stages.push_back({Function::add, {found->bias}});
  stages.insert(stages.end(), node.stages().begin() + 1, node.stages().end());
  if (std::cmp_greater(stages.size(), max_stages)) return declined("too many stages");

  const Builder builder{graph, node.output().name + ".norm", &node};
  Shape rows(shape.begin(), shape.begin() + mean.axes[0]);
  rows.push_back(length);
  Computation computation{.op = schema::NormT{.epsilon = epsilon, .rms = rms},
                          .inputs = {&builder.reshape(*mean.terms, rows)}};
  if (rows != shape) computation = {schema::ElementwiseT{}, {&builder.reshape(builder.add(computation), shape)}};
  computation.stages = std::move(stages);
  computation.stored_as = node.computation().stored_as;
  succeed(graph, node.output(), builder.add(std::move(computation)));
  return done;
}

}  // namespace

void recognize_norms(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"norm", recognize_norm, Fusion::norm}}, context);
}

}  // namespace nopal
