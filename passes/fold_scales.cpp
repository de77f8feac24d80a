#include "passes/fold_scales.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "passes/rewrite.h"

namespace nopal {
namespace {

// A constant that is one number, or one for each index along the last axis.
class PerChannel {
 public:
  explicit PerChannel(float value) : values_{value} {}

  static std::optional<PerChannel> of(const Value& value) {
    if (!value.is_constant() || value.type.element != ElementType::f32) return std::nullopt;
    const auto values = value.constant().values<float>();
    if (values.empty() || (values.size() > 1 && value.shape().back() != std::ssize(values))) return std::nullopt;
    return PerChannel({values.begin(), values.end()});
  }

  size_t size() const { return values_.size(); }
  float operator[](size_t channel) const { return values_[size() == 1 ? 0 : channel]; }

  // x * scale + shift
  friend PerChannel scaled(const PerChannel& x, const PerChannel& scale, const PerChannel& shift = PerChannel(0)) {
    std::vector<float> values(std::max({x.size(), scale.size(), shift.size()}));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::fma(x[i], scale[i], shift[i]);
    return PerChannel(std::move(values));
  }

  template <class Test>
  bool all(Test test) const {
    return std::ranges::all_of(values_, test);
  }

  // The layers' kernels want full vectors.
  Value& to_operand(Graph& graph, const Node& node, const char* role) const {
    std::vector<float> values = values_;
    if (!node.is<schema::Elementwise>() && node.output().shape().back().is_constant()) {
      values.resize(node.output().shape().back().upper(), values.front());
    }
    return graph.add_constant(node.output().name + role,
                              values.size() == 1 ? Array::scalar(values[0]) : Array::vector(std::move(values)));
  }

 private:
  explicit PerChannel(std::vector<float> values) : values_(std::move(values)) {}

  std::vector<float> values_;
};

struct Scaling {
  PerChannel scale;
  PerChannel shift;

  PerChannel operator()(const PerChannel& x) const { return scaled(x, scale, shift); }

  bool is_finite() const {
    const auto finite = [](float value) { return std::isfinite(value); };
    return scale.all(finite) && shift.all(finite);
  }

  Stage to_stage(Graph& graph, const Node& node) const {
    return {Function::affine, {&scale.to_operand(graph, node, ":scale"), &shift.to_operand(graph, node, ":shift")}};
  }
};

// None where an operand widens the result, since the one that replaces it might not.
std::optional<Scaling> scaling_of(const Node& node, const Stage& stage) {
  if (stage.operands.empty()) return std::nullopt;
  if (std::ranges::any_of(stage.operands, [&](const Value* operand) {
        return node.is<schema::Elementwise>() && operand->rank() > node.input().rank();
      })) {
    return std::nullopt;
  }
  const auto a = PerChannel::of(*stage.operands.front()), b = PerChannel::of(*stage.operands.back());
  if (!a || !b) return std::nullopt;
  switch (stage.function) {
    case Function::affine: return Scaling{*a, *b};
    case Function::add: return Scaling{PerChannel(1), *a};
    case Function::mul: return Scaling{*a, PerChannel(0)};
    default: return std::nullopt;
  }
}

// Float nodes keep their arithmetic as the model wrote it.
bool touches_codes(const Node& node) {
  return node.output().type.quantization ||
         std::ranges::any_of(node.inputs(), [](const Value* x) { return x->type.quantization != nullptr; });
}

// Replaces the two stages that end at `second`.
Rewrite replace_pair(Graph& graph, Node& node, size_t second, const std::vector<Stage>& stages) {
  Computation computation = node.computation();
  const auto first = computation.stages.begin() + static_cast<ptrdiff_t>(second) - 1;
  computation.stages.insert(computation.stages.erase(first, first + 2), stages.begin(), stages.end());
  graph.update(node, std::move(computation));
  return done;
}

// (x * a + b) * s + t  ==  x * (a * s) + (b * s + t)
Rewrite merge_scalings(Graph& graph, Node& node) {
  if (!touches_codes(node)) return no_match;
  for (size_t i = 1; i < node.stages().size(); ++i) {
    const auto first = scaling_of(node, node.stages()[i - 1]), second = scaling_of(node, node.stages()[i]);
    if (!first || !second) continue;
    const Scaling both{scaled(first->scale, second->scale), (*second)(first->shift)};
    if (both.is_finite()) return replace_pair(graph, node, i, {both.to_stage(graph, node)});
  }
  return no_match;
}

// What an added tensor is multiplied by.
std::optional<PerChannel> residual_scale(const Stage& stage) {
  if (stage.function == Function::add_scaled) return PerChannel::of(*stage.operands[1]);
  if (stage.function == Function::add && !stage.operands[0]->is_constant()) return PerChannel(1);
  return std::nullopt;
}

// (x + y * k) * s + t  ==  (x * s + t) + y * (k * s)
Rewrite scale_before_residual(Graph& graph, Node& node) {
  if (!touches_codes(node)) return no_match;
  for (size_t i = 1; i < node.stages().size(); ++i) {
    const auto factor = residual_scale(node.stages()[i - 1]);
    const auto scaling = scaling_of(node, node.stages()[i]);
    if (!factor || !scaling) continue;
    Value& scale = scaled(*factor, scaling->scale).to_operand(graph, node, ":residual_scale");
    const Stage residual{Function::add_scaled, {node.stages()[i - 1].operands[0], &scale}};
    return replace_pair(graph, node, i, {scaling->to_stage(graph, node), residual});
  }
  return no_match;
}

// A bound before the last scaling does nothing if it would be stored as the first or the last code anyway.
Rewrite drop_saturated_clamp(Graph& graph, Node& node) {
  const size_t count = node.stages().size();
  if (node.computation().stored_as != ElementType::u8 || count < 2) return no_match;
  const Stage& clamp = node.stages()[count - 2];
  const bool has_floor = clamp.function == Function::max || clamp.function == Function::clamp;
  const bool has_ceiling = clamp.function == Function::min || clamp.function == Function::clamp;
  const auto scaling = scaling_of(node, node.stages().back());
  if (!(has_floor || has_ceiling) || !scaling || !scaling->scale.all([](float s) { return s > 0; })) return no_match;

  const auto saturates = [&](const Value* operand, auto is_extreme) {
    const auto bound = PerChannel::of(*operand);
    return bound && operand->shape().count() == 1 && operand->rank() <= node.input().rank() &&
           (*scaling)(*bound).all(is_extreme);
  };
  if ((has_floor && !saturates(clamp.operands.front(), [](float code) { return code <= 0.5F; })) ||
      (has_ceiling && !saturates(clamp.operands.back(), [](float code) { return code > 254.5F; }))) {
    return declined("the codes reach beyond the bounds");
  }
  return replace_pair(graph, node, count - 1, {node.stages().back()});
}

}  // namespace

void fold_scales(Graph& graph, PassLog& log) {
  apply_rules(graph,
              {{"clamp into saturation", drop_saturated_clamp},
               {"merge scales", merge_scalings},
               {"scale before residual", scale_before_residual}},
              log);
}

}  // namespace nopal
