// Quantizes a graph as `convert` does, on random samples, and measures it against the float graph on others.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "calibrators/calibrate.h"
#include "lib/ir/graph.h"

namespace nopal::test {

// An element of an input, given its index along the last axis.
using Draw = std::function<float(std::mt19937& random, int64_t channel)>;

inline float gaussian(std::mt19937& random, int64_t /*channel*/) { return std::normal_distribution<float>()(random); }

Samples random_samples(const Graph& graph, size_t count, const Draw& draw = gaussian, size_t first_seed = 0);

struct TrialOptions {
  QuantizationSettings settings;
  Draw draw = gaussian;
  size_t samples = 16;
};

struct QuantizationTrial {
  Graph graph;
  QuantizationScope scope;
  Graph quantized;
  double sqnr_db = 0;     // of the worst output
  double mean_error = 0;  // the largest of any channel of the first output

  explicit QuantizationTrial(std::string_view text, const TrialOptions& options = {});

  // A line for each node, with its stages and the type that it stores: "y: u8 conv | affine".
  std::string outline() const;

  const Quantization& quantization(std::string_view name) const;
};

}  // namespace nopal::test
