#include "calibrators/weights.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "calibrators/filters.h"

namespace nopal {
namespace {

constexpr float weight_limit = highest_weight_code;

// Adding and taking away this much rounds to an integer, with instructions that every CPU has for vectors.
float nearest_code(float x) {
  constexpr float integer_shift = 0x1.8p23F;
  x = x < weight_limit ? x : weight_limit;
  x = x > -weight_limit ? x : -weight_limit;
  return x + integer_shift - integer_shift;
}

// Weights that share a scale, as they apply to the input's codes.
struct Terms {
  std::vector<float> weights;
  std::vector<float> importances;  // the power of what each multiplies, less any mean that the bias makes up for
  std::vector<float> means;        // of what each multiplies
};

// In units of the scale squared.
float rounding_error(const Terms& terms, float scale) {
  constexpr size_t lanes = 8;  // partial sums in a fixed order, which the compiler may keep in vectors
  const float inverse = 1 / scale;
  const auto error_of = [&](size_t i) {
    const float exact = terms.weights[i] * inverse, error = exact - nearest_code(exact);
    return error * error * terms.importances[i];
  };
  std::array<float, lanes> sums{};
  size_t i = 0;
  for (; i + lanes <= terms.weights.size(); i += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += error_of(i + lane);
  }
  for (; i < terms.weights.size(); ++i) sums[0] += error_of(i);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

// Many weights gain from clipping a few large ones. A few gain more from a grid that happens to pass close to them all,
// so they get a finer search.
float searched_scale(const Terms& terms, float covering) {
  float best = covering;
  float least = rounding_error(terms, covering);
  const auto improves = [&](float scale) {
    const float error = rounding_error(terms, scale) * (scale / covering) * (scale / covering);
    if (!(error < least)) return false;
    best = scale;
    least = error;
    return true;
  };
  for (int misses = 0, i = 31; misses < 3 && i >= 8; --i) {
    misses = improves(covering * static_cast<float>(i) / 32) ? 0 : misses + 1;
  }
  const auto tries = static_cast<int>(std::min<size_t>(8192 / terms.weights.size(), 256));
  const float start = best;
  for (int i = 0; i < tries; ++i) improves(start * (0.98F + 0.25F * static_cast<float>(i) / static_cast<float>(tries)));
  return best;
}

float weight_scale(const Terms& terms, RangeMethod method) {
  float largest = 0;
  for (const float weight : terms.weights) largest = std::max(largest, std::abs(weight));
  const float covering = std::max(largest / weight_limit, 16 * std::numeric_limits<float>::min());
  return method == RangeMethod::mse ? searched_scale(terms, covering) : covering;
}

// For each tap, the share of the output's positions at which it reads the input and not the padding.
std::vector<float> unpadded_shares(const Node& layer) {
  std::vector<float> shares = {1};
  if (!layer.is<schema::Conv>()) return shares;
  const auto conv = layer.op().get<schema::Conv>();
  for (int axis = 0; axis < layer.input().rank() - 2; ++axis) {
    const auto along = [&](const std::vector<int>& list, int absent) { return list.empty() ? absent : list[axis]; };
    const int64_t size = layer.input().shape()[axis + 1].upper(), positions = layer.output().shape()[axis + 1].upper();
    std::vector<float> own(layer.input(1).shape()[axis + 1].upper());
    for (int64_t tap = 0; tap < std::ssize(own); ++tap) {
      int64_t inside = 0;
      for (int64_t i = 0; i < positions; ++i) {
        const int64_t at = i * along(conv.stride, 1) + tap * along(conv.dilation, 1) - along(conv.pads, 0);
        inside += at >= 0 && at < size;
      }
      own[tap] = static_cast<float>(inside) / static_cast<float>(std::max<int64_t>(positions, 1));
    }
    for (const float outer : std::exchange(shares, {})) {
      for (const float share : own) shares.push_back(outer * share);
    }
  }
  return shares;
}

class WeightRounder {
 public:
  WeightRounder(const Node& layer, const Quantization& input, std::span<const Moments> moments,
                const QuantizationSettings& settings)
      : filters_(layer), shares_(unpadded_shares(layer)), settings_(settings) {
    for (size_t c = 0; c < moments.size(); ++c) {
      const double scale = input.scales[input.is_per_tensor() ? 0 : c];
      const double power = settings.bias_correction ? moments[c].variance() : moments[c].power;
      input_scales_.push_back(static_cast<float>(scale));
      means_.push_back(static_cast<float>(moments[c].mean / scale));
      // The floor keeps the weights of a channel that the samples never woke from being clipped at will.
      importances_.push_back(static_cast<float>(power / (scale * scale) + 1));
    }
  }

  // Outputs [first, last) share a scale.
  void round(int64_t first, int64_t last, std::span<int8_t> codes, IntegerWeights& result) const {
    const Terms terms = terms_of(first, last);
    const float scale = weight_scale(terms, settings_.ranges), inverse = 1 / scale;
    size_t i = 0;
    for (int64_t output = first; output < last; ++output) {
      double mean_error = 0;
      for (int8_t& code : codes.subspan(output * filters_.terms(), filters_.terms())) {
        const float nearest = nearest_code(terms.weights[i] * inverse);
        code = static_cast<int8_t>(nearest);
        mean_error += (terms.weights[i] - nearest * scale) * terms.means[i];
        ++i;
      }
      result.scales[output] = scale;
      result.shifts[output] = settings_.bias_correction ? static_cast<float>(mean_error) : 0;
    }
  }

 private:
  Terms terms_of(int64_t first, int64_t last) const {
    const std::vector<float> empty((last - first) * filters_.terms());
    Terms terms{empty, empty, empty};
    size_t i = 0;
    for (int64_t output = first; output < last; ++output) {
      for (int64_t tap = 0; tap < filters_.taps; ++tap) {
        int64_t c = filters_.first_channel(output);
        for (const float weight : filters_.at(output, tap)) {
          terms.weights[i] = weight * input_scales_[c];
          terms.importances[i] = importances_[c];
          terms.means[i++] = means_[c++] * shares_[tap];
        }
      }
    }
    return terms;
  }

  Filters filters_;
  std::vector<float> shares_;
  QuantizationSettings settings_;
  std::vector<float> input_scales_, means_, importances_;  // for each input channel
};

}  // namespace

IntegerWeights round_weights(const Node& layer, const Quantization& input, std::span<const Moments> moments,
                             const QuantizationSettings& settings) {
  const Filters filters(layer);
  const WeightRounder rounder(layer, input, moments, settings);
  IntegerWeights result{.scales = std::vector<float>(filters.outputs), .shifts = std::vector<float>(filters.outputs)};
  std::vector<int8_t> codes(filters.weights.size());
  if (settings.weights == WeightScales::per_tensor) {
    rounder.round(0, filters.outputs, codes, result);
  } else {
    tbb::parallel_for(int64_t{0}, filters.outputs,
                      [&](int64_t output) { rounder.round(output, output + 1, codes, result); });
  }
  result.codes = Array::of(layer.input(1).constant().shape, std::move(codes));
  return result;
}

}  // namespace nopal
