// SiLU, hard swish and GELU are each x * gate(x), which exporters spell out in many ways. Rather than list the
// spellings, this pass reduces the gate to outer(core(inner(x))), with an affine outer and a cubic inner, and looks
// at that.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/primitives/primitive.h"
#include "passes/affine_map.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of_cubics(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (i + j < product.size())
        product[i + j] += a[i] * b[j];
      else if (a[i] != 0 && b[j] != 0)
        return std::nullopt;
    }
  }
  return product;
}

struct Gate {
  Cubic inner = {0, 1, 0, 0};
  std::optional<Function> core;
  double lowest = -std::numeric_limits<double>::infinity();  // the bounds, when the core is a clamp
  double highest = std::numeric_limits<double>::infinity();
  Affine outer;
};

bool extend_clamp(Gate& gate, const Stage& stage) {
  const auto first = scalar_of(*stage.operands.front()), last = scalar_of(*stage.operands.back());
  if (!first || !last || gate.core.value_or(Function::clamp) != Function::clamp || gate.outer != Affine{}) return false;
  gate.core = Function::clamp;
  if (stage.function != Function::min) gate.lowest = std::max<double>(gate.lowest, *first);
  if (stage.function != Function::max) gate.highest = std::min<double>(gate.highest, *last);
  return gate.lowest < gate.highest;
}

std::optional<Gate> trace_gate(const Value& y, const Value& x, int depth = 0);

// By a square, or by a sum or a product with another polynomial of x.
bool extend_inner(Gate& gate, const Stage& stage, const Value& x, int depth) {
  constexpr int deepest = 3;
  const auto other = stage.function == Function::square           ? gate
                     : depth < deepest || stage.operands[0] == &x ? trace_gate(*stage.operands[0], x, depth + 1)
                                                                  : std::optional<Gate>();
  if (gate.core || !other || other->core) return false;
  if (stage.function == Function::add) {
    std::ranges::transform(gate.inner, other->inner, gate.inner.begin(), std::plus());
    return true;
  }
  const auto product = product_of_cubics(gate.inner, other->inner);
  if (product) gate.inner = *product;
  return product.has_value();
}

// Returns false if the gate followed by the stage no longer has that form.
bool extend(Gate& gate, const Stage& stage, const Value& x, int depth) {
  using enum Function;
  if (const auto map = affine_map_of(stage)) {
    if (gate.core) {
      gate.outer = gate.outer.then((*map)[0]);
    } else {
      for (double& coefficient : gate.inner) coefficient *= (*map)[0].scale;
      gate.inner[0] += (*map)[0].shift;
    }
    return map->channels.size() == 1;
  }
  if (stage.function == min || stage.function == max || stage.function == clamp) return extend_clamp(gate, stage);
  if (stage.function == square || stage.function == mul || stage.function == add)
    return extend_inner(gate, stage, x, depth);
  if (gate.core || (stage.function != sigmoid && stage.function != erf && stage.function != tanh)) return false;
  gate.core = stage.function;
  return true;
}

// `y` as a function of `x`.
std::optional<Gate> trace_gate(const Value& y, const Value& x, int depth) {
  constexpr size_t longest_chain = 10;
  std::vector<const Node*> chain;
  for (const Value* value = &y; value != &x; value = &chain.back()->input()) {
    const Node* node = value->producer_if<schema::Elementwise>();
    if (node == nullptr || value->type.element != ElementType::f32 || chain.size() == longest_chain) return {};
    chain.push_back(node);
  }
  Gate gate;
  for (const Node* node : std::views::reverse(chain)) {
    for (const Stage& stage : node->stages()) {
      if (!extend(gate, stage, x, depth)) return {};
    }
  }
  return gate;
}

// Exporters print 1/6 and the root of 2 to six or seven digits.
bool is_about(double value, double expected) {
  return std::abs(value - expected) <= 4e-6 * std::max(1.0, std::abs(expected));
}

// factor * function(gain * x)
struct ScaledActivation {
  Function function;
  double factor;
  double gain = 1;
};

// tanh(u) is 2 sigmoid(2u) - 1, and erf is odd.
Gate in_usual_form(Gate gate) {
  const bool is_tanh = gate.core == Function::tanh;
  if (!is_tanh && (gate.core != Function::erf || gate.inner[1] >= 0)) return gate;
  for (double& coefficient : gate.inner) coefficient *= is_tanh ? 2 : -1;
  gate.outer = (is_tanh ? Affine{2, -1} : Affine{-1, 0}).then(gate.outer);
  if (is_tanh) gate.core = Function::sigmoid;
  return gate;
}

// x * gate(x)
std::optional<ScaledActivation> activation_with(const Gate& gate) {
  const auto& [inner, core, lowest, highest, outer] = gate;
  const auto [shift, slope, quadratic, cubic] = inner;
  const bool is_sigmoid = core == Function::sigmoid && shift == 0 && outer.shift == 0;
  if (quadratic != 0) return {};
  if (is_sigmoid && is_about(slope, math::gelu_tanh_linear) && is_about(cubic, math::gelu_tanh_cubic))
    return {{Function::gelu_tanh, outer.scale}};
  if (cubic != 0) return {};
  // Far from 1, the gain and its inverse could leave the range of floats.
  if (is_sigmoid && std::abs(slope) > 1e-3 && std::abs(slope) < 1e3)
    return {{Function::silu, outer.scale / slope, slope}};
  if (core == Function::erf && shift == 0 && is_about(slope * std::numbers::sqrt2, 1) && outer.scale == outer.shift)
    return {{Function::gelu, 2 * outer.scale}};
  if (core == Function::clamp && is_about((lowest - shift) / slope, -3) && is_about((highest - shift) / slope, 3) &&
      outer(lowest) == 0) {
    return {{Function::hard_swish, outer(highest)}};
  }
  return {};
}

// The product of a multiple of x and a gate of x.
std::optional<ScaledActivation> activation_of(const Value& x, const Value& multiple, const Value& gated) {
  const auto line = trace_gate(multiple, x), gate = trace_gate(gated, x);
  if (!line || line->core || line->inner != Cubic{0, line->inner[1], 0, 0} || !gate) return {};
  auto activation = activation_with(in_usual_form(*gate));
  if (activation) activation->factor *= line->inner[1];
  return activation;
}

std::vector<Stage> stages_for(const ScaledActivation& activation, const Builder& builder) {
  const auto times = [&](double factor) { return Stage{Function::mul, {&builder.scalar(static_cast<float>(factor))}}; };
  std::vector<Stage> stages;
  if (activation.gain != 1) stages.push_back(times(activation.gain));
  stages.push_back({activation.function});
  if (!is_about(activation.factor, 1)) stages.push_back(times(activation.factor));
  return stages;
}

Rewrite recognize_gated(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() || node.stages().empty() || node.stages()[0].function != Function::mul) {
    return no_match;
  }
  for (const size_t side : {0, 1}) {
    Value& multiple = node.input(side);
    const Node* scaling = multiple.producer_if<schema::Elementwise>();
    for (Value* x : {&multiple, scaling != nullptr ? &scaling->input() : nullptr}) {
      if (x == nullptr || x->shape() != node.output().shape()) continue;
      const auto activation = activation_of(*x, multiple, node.input(1 - side));
      if (!activation) continue;

      constexpr size_t most_added = 2;
      if (std::cmp_greater(node.stages().size() + most_added, max_stages)) return declined("too many stages");
      const std::vector<Stage> stages = stages_for(*activation, {graph, node.output().name});
      Computation computation = node.computation();
      computation.inputs[0] = x;
      computation.stages.insert(computation.stages.erase(computation.stages.begin()), stages.begin(), stages.end());
      graph.update(node, std::move(computation));
      return done;
    }
  }
  return no_match;
}

}  // namespace

void recognize_activations(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"gated activation", recognize_gated, Fusion::gated_activation}}, context);
}

}  // namespace nopal
