// Folds a constant affine map of the output channels into the weights and bias of a float convolution or matmul.
// BatchNorm is such a map, and so is the add after a matmul.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/support/large_bytes.h"
#include "passes/affine_map.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// Shared weights up to this size are copied, to be scaled for one of their users.
constexpr int64_t most_copied_bytes = int64_t{16} << 10;

// The layer's stages as one map, if they are no more than a bias.
std::optional<AffineMap> bias_of(const Node& layer) {
  if (layer.stages().empty()) return AffineMap{};
  if (layer.stages().size() > 1 || layer.stages()[0].function != Function::add) return std::nullopt;
  return affine_map_of(layer.stages()[0]);
}

// Or nothing, if one overflows.
std::optional<Array> scaled_weights(const Node& layer, const AffineMap& map) {
  const Array& weights = layer.input(1).constant();
  const int64_t channels = layer.output().shape().back().upper();
  const int64_t terms = layer.is<schema::Conv>() ? weights.count() / channels : weights.shape.back();
  const auto values = weights.values<float>();

  ByteBuffer buffer(weights.bytes.size());
  const std::span<float> scaled = buffer.as<float>();
  for (size_t first = 0; first < scaled.size(); first += terms) {
    const double scale = map[first / terms % channels].scale;
    for (size_t i = first; i < first + terms; ++i) scaled[i] = static_cast<float>(values[i] * scale);
  }
  if (!std::ranges::all_of(scaled, [](float weight) { return std::isfinite(weight); })) return std::nullopt;
  release_pages(weights.bytes.view());
  return Array{ElementType::f32, weights.shape, std::move(buffer).finish()};
}

void drop_first_stage(Graph& graph, Node& node) {
  if (node.stages().size() == 1 && node.output().type.element == ElementType::f32) {
    succeed(graph, node.output(), node.input());
    return;
  }
  Computation rest = node.computation();
  rest.stages.erase(rest.stages.begin());
  graph.update(node, std::move(rest));
}

// (layer(x, w) + b) * s + t  ==  layer(x, w * s) + (b * s + t)
template <class Layer>
Rewrite fold_affine_into(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() || node.stages().empty() || !stages_keep_shape(node)) return no_match;
  Node* layer = node.input().producer_if<Layer>();
  if (layer == nullptr || layer->output().type.element != ElementType::f32) return no_match;
  const Value& weights = layer->input(1);
  if (!weights.is_constant() || weights.type.element != ElementType::f32 || weights.constant().count() == 0) {
    return no_match;
  }
  const auto bias = bias_of(*layer), map = affine_map_of(node.stages()[0]);
  if (!bias || !map) return no_match;
  if (!layer->output().has_one_use()) return declined("the layer's output is also used elsewhere");
  const AffineMap both = bias->then(*map);
  if (!both.is_finite()) return declined("the bias would overflow");

  Computation folded = layer->computation();
  if (map->scales()) {
    if (!weights.has_one_use() && weights.type.max_bytes() > most_copied_bytes) {
      return declined("the weights are shared");
    }
    auto scaled = scaled_weights(*layer, *map);
    if (!scaled) return declined("the weights would overflow");
    folded.inputs[1] = &graph.add_constant(weights.name, std::move(*scaled));
  }
  folded.stages.clear();
  if (both.shifts()) {
    const Builder builder{graph, node.output().name + ".bias"};
    folded.stages.push_back({Function::add, {&both.shift_constant(builder, node.output().shape().back().upper())}});
  }
  graph.update(*layer, std::move(folded));
  drop_first_stage(graph, node);
  return done;
}

}  // namespace

void fold_affine(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"conv-BN/scale", fold_affine_into<schema::Conv>, Fusion::conv_affine},
               {"matmul-add", fold_affine_into<schema::Matmul>, Fusion::matmul_affine}},
              context);
}

}  // namespace nopal
