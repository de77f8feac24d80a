#include "calibrators/rounding/sequential.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "calibrators/executable.h"
#include "calibrators/feedback.h"
#include "calibrators/filters.h"
#include "calibrators/padding.h"
#include "calibrators/rounding/compensate.h"
#include "calibrators/walk.h"
#include "lib/support/progress.h"

namespace nopal {
namespace {

using Inputs = std::vector<std::vector<Array>>;

struct Allowance {
  int64_t bytes;    // of the float model's activations
  int64_t samples;  // however small they are
  int64_t rows;     // of a layer's patches
  int64_t terms;    // in a layer's sums; the work grows with their cube
};

constexpr Allowance standard_allowance{.bytes = 128 << 20, .samples = 256, .rows = 4096, .terms = 1200};
constexpr Allowance best_allowance{.bytes = 640 << 20, .samples = 1024, .rows = 8192, .terms = 6144};

// With fewer, a mean error is mostly chance.
constexpr int64_t least_rows = 64;

// The inputs of the graph, with the state that the float model had reached.
Inputs with_state(const Graph& graph, const Samples& samples, size_t most) {
  const Executable executable(graph);
  Inputs inputs;
  for (const Chunks& recording : spread_recordings(samples.recordings, most)) {
    Feedback state(graph);
    for (const size_t sample : recording) {
      state.keep(executable.run(inputs.emplace_back(state.complete(samples.load(sample)))));
    }
  }
  return inputs;
}

Inputs affordable_inputs(const Graph& graph, const Samples& samples, const Allowance& allowance) {
  const auto load = [&](size_t sample) { return Feedback(graph).complete(samples.load(sample)); };
  const int64_t fitting = allowance.bytes / std::max<int64_t>(Walk::bytes_for(graph, load(0)), 1);
  Inputs inputs(std::min<size_t>(samples.count, std::clamp<int64_t>(fitting, 2, allowance.samples)));
  if (samples.recordings.empty()) {
    tbb::parallel_for(size_t{0}, inputs.size(), [&](size_t i) { inputs[i] = load(i * samples.count / inputs.size()); });
  } else {
    inputs = with_state(graph, samples, inputs.size());
  }
  // The first sample may have been a small one.
  size_t kept = 0;
  for (int64_t bytes = 0; kept < inputs.size() && (kept < 2 || bytes < allowance.bytes); ++kept) {
    bytes += Walk::bytes_for(graph, inputs[kept]);
  }
  inputs.resize(kept);
  return inputs;
}

// Once the data has set a size, the two models may not have the same rows.
std::vector<const Node*> layers_to_round(const Graph& graph, const QuantizationScope& scope, int64_t most_terms) {
  const auto first_size = std::ranges::find_if(graph.nodes(), &Node::is<schema::SetSize>);
  std::vector<const Node*> layers = scope.layers;
  std::erase_if(layers, [&](const Node* layer) {
    return layer->block() != nullptr || Filters(*layer).terms() > most_terms ||
           (first_size != graph.nodes().end() && first_size->precedes(*layer));
  });
  return layers;
}

std::vector<Padding> paddings_of(const Graph& graph, const Inputs& inputs) {
  const PaddingFinder finder(graph);
  std::vector<Padding> paddings;
  for (const std::vector<Array>& sample : inputs) paddings.push_back(finder.find(sample));
  return paddings;
}

// A layer's input or output. The taps of a convolution need their positions where they are.
std::vector<Array> unpadded(std::vector<Array> arrays, const Node& layer, std::span<const Padding> paddings) {
  for (size_t i = 0; i < arrays.size() && layer.is<schema::Matmul>(); ++i) {
    if (paddings[i].is_in(layer.input().shape())) arrays[i] = paddings[i].removed_from(arrays[i]);
  }
  return arrays;
}

// A layer with many outputs, such as a vocabulary, has fewer, so that no matrix outgrows the activations.
int64_t rows_for(const Filters& filters, const Allowance& allowance) {
  const int64_t width = std::max(filters.outputs, filters.groups * filters.terms());
  return std::min({std::max(16 * filters.terms(), allowance.rows / 2), allowance.rows, allowance.bytes / 16 / width});
}

}  // namespace

void round_sequentially(const Graph& graph, const QuantizationScope& scope, const Samples& samples,
                        const QuantizationSettings& settings, QuantizationDecisions& decisions) {
  const Allowance& allowance = settings.effort == Effort::best ? best_allowance : standard_allowance;
  const std::vector<const Node*> layers = layers_to_round(graph, scope, allowance.terms);
  if (layers.empty()) return;
  PassContext unread;
  IntegerLayers twins;
  Graph quantized = quantize(graph, scope, decisions, unread, &twins);
  Inputs inputs = affordable_inputs(graph, samples, allowance);
  Walk exact(graph, inputs), rounded(quantized, inputs);
  const std::vector<Padding> paddings = paddings_of(graph, inputs);
  inputs.clear();

  Progress progress("rounding weights", layers.size());
  for (const Node* layer : layers) {
    progress.advance();
    Node& twin = *twins.at(layer);
    exact.run_before(*layer);
    rounded.run_before(twin);
    const Quantization& input = *twin.input().type.quantization;
    const auto real = [&](const Walk& walk, const Value& x) { return unpadded(walk.arrays(x), *layer, paddings); };
    Patches patches = gather_patches(*layer, real(exact, layer->input()), real(rounded, twin.input()), input,
                                     rows_for(Filters(*layer), allowance));
    if (patches.rows() < least_rows) continue;
    exact.run_through(*layer);
    add_gates(patches, *layer, real(exact, layer->output()));
    IntegerWeights& weights = decisions.weights.at(layer);
    weights = compensate(*layer, input, patches, weights, settings);
    set_weights(quantized, twin, weights);
  }
}

}  // namespace nopal
