// SiLU, hard swish and GELU are each x * gate(x), which exporters spell out in many ways. Rather than list the
// spellings, this pass reduces the gate to outer(core(inner(x))), with affine outer and inner, and looks at that.
#include <algorithm>
#include <cmath>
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

struct Gate {
  Affine inner;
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

// Returns false if the gate followed by the stage no longer has that form.
bool extend(Gate& gate, const Stage& stage) {
  using enum Function;
  if (const auto map = affine_map_of(stage)) {
    Affine& side = gate.core ? gate.outer : gate.inner;
    side = side.then((*map)[0]);
    return map->channels.size() == 1;
  }
  if (stage.function == min || stage.function == max || stage.function == clamp) return extend_clamp(gate, stage);
  if (gate.core || (stage.function != sigmoid && stage.function != erf)) return false;
  gate.core = stage.function;
  return true;
}

// `y` as a function of `x`.
std::optional<Gate> trace_gate(const Value& y, const Value& x) {
  constexpr size_t longest_chain = 6;
  std::vector<const Node*> chain;
  for (const Value* value = &y; value != &x; value = &chain.back()->input()) {
    const Node* node = value->producer_if<schema::Elementwise>();
    if (node == nullptr || value->type.element != ElementType::f32 || chain.size() == longest_chain) return {};
    chain.push_back(node);
  }
  Gate gate;
  for (const Node* node : std::views::reverse(chain)) {
    for (const Stage& stage : node->stages()) {
      if (!extend(gate, stage)) return {};
    }
  }
  return gate;
}

// Exporters print 1/6 and the root of 2 to six or seven digits.
bool is_about(double value, double expected) {
  return std::abs(value - expected) <= 4e-6 * std::max(1.0, std::abs(expected));
}

struct ScaledActivation {
  Function function;
  double factor;
};

// x * gate(x)
std::optional<ScaledActivation> activation_with(const Gate& gate) {
  const auto& [inner, core, lowest, highest, outer] = gate;
  if (core == Function::sigmoid && inner == Affine{} && outer.shift == 0) return {{Function::silu, outer.scale}};
  if (core == Function::erf && inner.shift == 0 && is_about(inner.scale * std::numbers::sqrt2, 1) &&
      outer.scale == outer.shift) {
    return {{Function::gelu, 2 * outer.scale}};
  }
  if (core == Function::clamp && is_about((lowest - inner.shift) / inner.scale, -3) &&
      is_about((highest - inner.shift) / inner.scale, 3) && outer(lowest) == 0) {
    return {{Function::hard_swish, outer(highest)}};
  }
  return {};
}

// The product of a multiple of x and a gate of x.
std::optional<ScaledActivation> activation_of(const Value& x, const Value& multiple, const Value& gated) {
  const auto line = trace_gate(multiple, x), gate = trace_gate(gated, x);
  if (!line || line->core || line->inner.shift != 0 || !gate) return {};
  auto activation = activation_with(*gate);
  if (activation) activation->factor *= line->inner.scale;
  return activation;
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

      const bool is_scaled = !is_about(activation->factor, 1);
      if (is_scaled && std::cmp_equal(node.stages().size(), max_stages)) return declined("too many stages");
      Computation computation = node.computation();
      computation.inputs[0] = x;
      computation.stages[0] = {activation->function};
      if (is_scaled) {
        Value& factor = Builder{graph, node.output().name}.scalar(static_cast<float>(activation->factor));
        computation.stages.insert(computation.stages.begin() + 1, {Function::mul, {&factor}});
      }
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
