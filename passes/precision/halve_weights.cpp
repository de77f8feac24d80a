#include <cmath>
#include <unordered_map>
#include <utility>

#include "lib/primitives/elements.h"
#include "passes/precision/narrow_weights.h"

namespace nopal {
namespace {

// Smaller tables save less than the step that widens their rows takes.
constexpr int64_t least_halved_table = 4096;

struct Halved {
  Value* value = nullptr;
  const char* why_not = nullptr;
};

Halved in_float16(Graph& graph, const Value& weights) {
  const auto values = weights.constant().values<float>();
  std::vector<uint16_t> halves(values.size());
  double energy = 0, error = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    halves[i] = float_to_half(values[i]);
    if (!std::isfinite(values[i])) continue;
    const double weight = values[i], difference = weight - half_to_float(halves[i]);
    energy += weight * weight;
    error += difference * difference;
  }
  if (std::isinf(error)) return {.why_not = "its weights overflow float16"};
  if (error > energy * 0x1p-22) return {.why_not = "its weights are too close to zero for float16"};
  return {
      &graph.add_constant(weights.name, {ElementType::f16, weights.constant().shape, Bytes::own(std::move(halves))})};
}

// Null if the tuned kernels would read the weights in place.
const char* why_not_halved(const Node& layer) {
  const Value& weights = layer.input(1);
  if (!weights.is_constant()) return "its weights are computed at run time";
  if (is_depthwise_layer(layer)) return "it is depthwise, and has few weights";
  if (weights.rank() > 4) return "it has more than two spatial axes";
  const bool is_plain = !layer.is<schema::Matmul>() || (weights.rank() == 2 && layer.op() == Op(schema::MatmulT{}));
  return is_plain ? nullptr : "its weights are a batch of matrices, or are read transposed";
}

bool gathers_from_floats(const Node& node) {
  return node.is<schema::Gather>() && node.input().is_constant() && node.input().type.element == ElementType::f32 &&
         node.input().constant().count() >= least_halved_table;
}

void gather_halves(Graph& graph, Node& gather, Value& table) {
  Computation rows = gather.computation();
  rows.inputs[0] = &table;
  const std::string name = gather.output().name;
  Value& halves = graph.add(name + ":f16", std::move(rows), &gather);
  graph.replace(gather.output(),
                graph.add(name, {schema::CastT{.to = static_cast<uint8_t>(ElementType::f32)}, {&halves}}, &gather));
}

}  // namespace

NarrowedLayers halve_weights(Graph& graph) {
  NarrowedLayers narrowed;
  // No node changes until the end, so that no address of float weights is used again.
  std::unordered_map<const Value*, Halved> known;
  std::vector<std::pair<Node*, Value*>> changes;
  for (Node& node : graph.nodes()) {
    const bool is_layer = is_float_layer(node);
    if (!is_layer && !gathers_from_floats(node)) continue;
    Halved halved{.why_not = is_layer ? why_not_halved(node) : nullptr};
    if (halved.why_not == nullptr) {
      const auto [entry, is_new] = known.try_emplace(&node.input(is_layer ? 1 : 0));
      if (is_new) entry->second = in_float16(graph, *entry->first);
      halved = entry->second;
    }
    if (halved.value == nullptr) {
      narrowed.left.push_back({node.output().name, halved.why_not});
    } else {
      changes.emplace_back(&node, halved.value);
      ++narrowed.count;
    }
  }
  for (const auto& [node, halves] : changes) {
    if (node->is<schema::Gather>())
      gather_halves(graph, *node, *halves);
    else
      graph.set_input(*node, 1, *halves);
  }
  return narrowed;
}

}  // namespace nopal
