#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <unordered_map>
#include <utility>

#include "passes/precision/narrow_weights.h"

namespace nopal {
namespace {

// Rounding the input of a smaller layer takes longer than its products do.
constexpr int64_t least_dynamic_weights = 1024;

struct WeightGrid {
  float scale;
  float zero;
  float last_code;

  static WeightGrid spanning(float below, float above, float last_code) {
    const float scale = below / last_code + above / last_code;
    if (!std::isnormal(scale)) return {0, 0, last_code};
    return {scale, std::min(std::rint(below / scale), last_code), last_code};
  }

  float code(float weight) const {
    return scale > 0 ? std::clamp(std::rint(weight / scale) + zero, 0.0F, last_code) : 0;
  }

  // Moves the scale to where it best fits the codes that it gives, and returns the squared error there.
  double refit(std::span<const float> weights) {
    double squares = 0, products = 0, energy = 0;
    for (const double weight : weights) {
      const double level = code(static_cast<float>(weight)) - zero;
      squares += level * level;
      products += level * weight;
      energy += weight * weight;
    }
    if (squares == 0) return energy;
    scale = static_cast<float>(products / squares);
    return energy - products * products / squares;
  }
};

WeightGrid choose_grid(std::span<const float> weights, int bits) {
  const auto [lowest, highest] = std::ranges::minmax(weights);
  const float below = std::max(-lowest, 0.0F), above = std::max(highest, 0.0F);
  const auto last_code = static_cast<float>((1 << bits) - 1);
  WeightGrid best = WeightGrid::spanning(below, above, last_code);
  if (bits == 8) return best;
  double least_error = std::numeric_limits<double>::infinity();
  for (const float clip : {1.0F, 0.95F, 0.9F, 0.85F, 0.8F}) {
    WeightGrid grid = WeightGrid::spanning(below * clip, above * clip, last_code);
    if (const double error = grid.refit(weights); error < least_error) {
      least_error = error;
      best = grid;
    }
  }
  return best;
}

// A block's scale and zero point take five bytes: a seventh of a block of 64, and a fourteenth of one of 128.
int64_t block_for(const Value& weights, int bits) {
  const int64_t terms = weights.shape().count(1, weights.rank()).upper();
  const int64_t block = terms > weights.shape().back().upper() ? 128 : 64;
  return bits == 4 && terms > block ? block : 0;
}

const char* why_not_dynamic(const Node& layer) {
  const Value& weights = layer.input(1);
  if (!weights.is_constant()) return "its weights are computed at run time";
  if (const char* reason = why_no_integer_form(layer)) return reason;
  if (is_depthwise_layer(layer)) return "it is depthwise, and rounding its input would cost more than it saves";
  if (weights.constant().count() < least_dynamic_weights) return "it is too small to gain";
  if (weights.rank() > 4) return "it has more than two spatial axes";
  const auto is_finite = [](float weight) { return std::isfinite(weight); };
  return std::ranges::all_of(weights.constant().values<float>(), is_finite) ? nullptr : "a weight is not finite";
}

}  // namespace

CodedWeights round_weights(const Array& weights, int bits, int64_t block) {
  const int64_t outputs = weights.shape[0], terms = weights.count() / outputs;
  CodedWeights result{.block = block < terms ? block : 0};
  const int64_t block_terms = result.block > 0 ? block : terms;
  std::vector<uint8_t> codes(weights.count());
  for (int64_t first = 0; first < terms; first += block_terms) {
    for (int64_t start = first; start < weights.count(); start += terms) {
      const auto values = weights.values<float>().subspan(start, std::min(block_terms, terms - first));
      const WeightGrid grid = choose_grid(values, bits);
      std::ranges::transform(values, codes.begin() + start,
                             [&](float x) { return static_cast<uint8_t>(grid.code(x)); });
      result.scales.push_back(grid.scale);
      result.zeros.push_back(static_cast<uint8_t>(grid.zero));
    }
  }
  result.codes = Array::of(weights.shape, std::move(codes));
  return result;
}

NarrowedLayers quantize_dynamically(Graph& graph, int bits) {
  NarrowedLayers narrowed;
  // No layer changes until the end, so that no address of float weights is used again.
  std::unordered_map<const Value*, std::vector<Value*>> constants;
  std::vector<std::pair<Node*, Computation>> changes;
  for (Node& layer : graph.nodes()) {
    if (!is_float_layer(layer)) continue;
    if (const char* reason = why_not_dynamic(layer)) {
      narrowed.left.push_back({layer.output().name, reason});
      continue;
    }
    const Value& weights = layer.input(1);
    const int64_t block = block_for(weights, bits);
    std::vector<Value*>& shared = constants[&weights];
    if (shared.empty())
      shared = rounding_layer_constants({graph, weights.name}, round_weights(weights.constant(), bits, block));
    changes.emplace_back(&layer, rounding_layer(layer, layer.input(), finest_rounding(layer, block), block, shared));
  }
  narrowed.count = changes.size();
  for (auto& [layer, computation] : changes) graph.update(*layer, std::move(computation));
  return narrowed;
}

}  // namespace nopal
