#include "calibrators/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <oneapi/tbb/enumerable_thread_specific.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "calibrators/executable.h"
#include "calibrators/feedback.h"
#include "calibrators/in_order.h"
#include "calibrators/input_specs.h"
#include "calibrators/noise.h"
#include "calibrators/padding.h"
#include "formats/data/within.h"
#include "lib/ir/set_sizes.h"
#include "lib/primitives/elements.h"
#include "lib/support/progress.h"

namespace nopal {
namespace {

struct TensorNoise {
  std::string name;
  ElementType element = ElementType::f32;
  Noise noise;
};

// The outputs of the chunks at some positions in their recordings.
struct Stretch {
  int64_t samples = 0;
  size_t last = 0;
  std::map<size_t, TensorNoise> outputs;
};

// The figures of one sample, or of many.
struct Tally {
  int64_t items = 0;
  std::map<size_t, TensorNoise> outputs;  // by position
  std::map<size_t, TensorNoise> layers;   // by their numbers in the bundle, which are in the order of the run
  std::map<size_t, Stretch> drift;        // by the first position: 0, 1, 2, 4, 8...
  Share agreement;
  Accuracy float_accuracy;
  Accuracy bundle_accuracy;
};

void merge_noise(std::map<size_t, TensorNoise>& total, const std::map<size_t, TensorNoise>& part) {
  for (const auto& [number, tensor] : part) {
    if (const auto [entry, is_new] = total.try_emplace(number, tensor); !is_new) entry->second.noise += tensor.noise;
  }
}

void merge_tally(Tally& total, const Tally& part) {
  total.items += part.items;
  merge_noise(total.outputs, part.outputs);
  merge_noise(total.layers, part.layers);
  for (const auto& [first, stretch] : part.drift) {
    Stretch& sum = total.drift[first];
    sum.samples += stretch.samples;
    sum.last = std::max(sum.last, stretch.last);
    merge_noise(sum.outputs, stretch.outputs);
  }
  total.agreement += part.agreement;
  total.float_accuracy += part.float_accuracy;
  total.bundle_accuracy += part.bundle_accuracy;
}

// How many classes come before this one. Ties go to the lower class, as in argmax. With a NaN, no class has a place.
int64_t place_of_class(std::span<const float> scores, int64_t label) {
  int64_t place = 0;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (std::isnan(scores[i])) return INT64_MAX;
    place += scores[i] > scores[label] || (scores[i] == scores[label] && i < label) ? 1 : 0;
  }
  return place;
}

Share one_trial(bool hit) { return {hit ? 1 : 0, 1}; }

Accuracy accuracy_of_row(std::span<const float> scores, int64_t label) {
  const int64_t place = place_of_class(scores, label);
  return {one_trial(place < 1), one_trial(place < 5)};
}

// Where the data decides a size, the two models may disagree on it. What one lacks then counts as zeros.
std::vector<float> padded_values(const Array& array, const Array& other) {
  if (array.shape == other.shape) return real_values(array.tensor());
  Tensor padded{.rank = array.tensor().rank};
  std::ranges::transform(array.shape, other.shape, padded.shape, std::ranges::max);
  padded.set_strides();
  std::vector<float> values(padded.count());
  const Tensor own = array.tensor();
  for_each_index(own.shape, own.rank, [&](const Index& index) {
    values[offset_of(padded, index)] = static_cast<float>(load_real(own, offset_of(own, index)));
  });
  return values;
}

// Of the positions that are not padding, in a tensor of the model and its like in the bundle.
Noise real_noise(const Padding& padding, const Value& value, const std::vector<int64_t>& shape,
                 const std::vector<float>& expected, const std::vector<float>& actual) {
  if (!padding.is_in(value.shape())) return measure_noise(expected, actual);
  return measure_noise(padding.removed_from(Array::of(shape, expected)).values<float>(),
                       padding.removed_from(Array::of(shape, actual)).values<float>());
}

// The float model's inner tensors in one run, until the bundle has produced its own. In a loop, a tensor has one
// for each iteration, and they are compared in turn.
class FloatLayers {
 public:
  void keep(const Value& value, const Tensor& tensor) {
    if (value.producer() == nullptr || value.is_graph_output() || !is_float(tensor.element)) return;
    layers_[value.name].push_back({&value, {tensor.shape, tensor.shape + tensor.rank}, real_values(tensor)});
  }

  void measure(const Observation& seen, const Padding& padding, Tally& tally) {
    const auto found = layers_.find(seen.name);
    if (found == layers_.end() || found->second.empty()) return;
    const Layer layer = std::move(found->second.front());
    found->second.pop_front();
    if (!is_float(seen.tensor.element) && seen.quantization == nullptr) return;
    if (!std::ranges::equal(layer.shape, std::span(seen.tensor.shape, seen.tensor.rank))) return;
    TensorNoise& sum =
        tally.layers.try_emplace(seen.number, TensorNoise{std::string(seen.name), seen.tensor.element}).first->second;
    sum.noise +=
        real_noise(padding, *layer.value, layer.shape, layer.values, real_values(seen.tensor, seen.quantization));
  }

 private:
  struct Layer {
    const Value* value;
    std::vector<int64_t> shape;
    std::vector<float> values;
  };

  std::unordered_map<std::string_view, std::list<Layer>> layers_;
};

class Comparer {
 public:
  Comparer(const Graph& model, const Bundle& bundle, const Dataset& data, const CompareOptions& options)
      : model_(model),
        data_(data),
        options_(options),
        scores_(find_class_scores(model)),
        executable_(model),
        padding_finder_(model),
        sessions_([&bundle] { return BundleSession(bundle); }) {}

  const std::vector<std::string>& mask_inputs() const { return padding_finder_.mask_inputs(); }

  // Any thread may call it.
  Tally measure(const Chunks& recording, Progress& progress) {
    Feedback float_state(model_), bundle_state(model_);  // each its own, so that errors add up as on the device
    Tally total;
    for (size_t position = 0; position < recording.size(); ++position) {
      Tally tally = measure_sample(recording[position], float_state, bundle_state);
      if (model_.state_count > 0) tally.drift[std::bit_floor(position)] = {1, position, tally.outputs};
      merge_tally(total, tally);
      progress.advance();
    }
    return total;
  }

 private:
  Tally measure_sample(size_t sample, Feedback& float_state, Feedback& bundle_state) {
    const std::vector<Array> inputs = data_.load(sample);
    const size_t first_item = sample * data_.items_per_sample();
    Tally tally{.items = static_cast<int64_t>(std::min(data_.items_per_sample(), data_.item_count() - first_item))};
    const std::vector<Array> float_inputs = float_state.complete(inputs);
    const Padding padding = padding_finder_.find(float_inputs);
    FloatLayers layers;
    ValueObserver keep;
    BundleObserver measure;
    if (options_.layers) {
      keep = [&](const Value& value, const Tensor& tensor) { layers.keep(value, tensor); };
      measure = [&](const Observation& seen) { layers.measure(seen, padding, tally); };
    }
    within(fmt::format("{}: sample '{}'", data_.path().string(), data_.name(sample)), [&] {
      const std::vector<Array> expected = executable_.run(float_inputs, keep);
      const std::vector<Array> actual = sessions_.local().run(bundle_state.complete(inputs), measure);
      float_state.keep(expected);
      bundle_state.keep(actual);
      for (size_t i = 0; i < expected.size(); ++i)
        measure_output(i, expected[i], actual[i], padding, first_item, tally);
    });
    return tally;
  }

  void measure_output(size_t output, const Array& expected, const Array& actual, const Padding& padding,
                      size_t first_item, Tally& tally) const {
    const std::string& name = model_.outputs()[output].name;
    const std::vector<float> wanted = padded_values(expected, actual), got = padded_values(actual, expected);
    Noise noise = expected.shape == actual.shape
                      ? real_noise(padding, *model_.outputs()[output].value, actual.shape, wanted, got)
                      : measure_noise(wanted, got);
    noise.other_shapes = expected.shape != actual.shape ? 1 : 0;
    tally.outputs[output] = {name, actual.element, noise};
    if (scores_ && scores_->output == output) score(wanted, got, scores_->class_count, first_item, tally);
  }

  void score(std::span<const float> expected, std::span<const float> actual, size_t classes, size_t first_item,
             Tally& tally) const {
    size_t rows = expected.size() / classes;
    if (rows == data_.items_per_sample()) {
      rows = tally.items;  // not those that fill up the last batch
    } else if (options_.labels) {
      throw Error("it gives {} rows of scores, so one label can't stand for it", rows)
          .advise("store each item of a batch as a sample of its own");
    }
    for (size_t row = 0; row < rows; ++row) {
      const auto wanted = expected.subspan(row * classes, classes), got = actual.subspan(row * classes, classes);
      const int64_t top = std::ranges::max_element(wanted) - wanted.begin();
      tally.agreement += one_trial(place_of_class(wanted, top) == 0 && place_of_class(got, top) == 0);
      if (!options_.labels) continue;
      const int64_t label = options_.labels->classes[first_item + row];
      tally.float_accuracy += accuracy_of_row(wanted, label);
      tally.bundle_accuracy += accuracy_of_row(got, label);
    }
  }

  const Graph& model_;
  const Dataset& data_;
  const CompareOptions& options_;
  std::optional<ClassScores> scores_;
  Executable executable_;
  PaddingFinder padding_finder_;
  tbb::enumerable_thread_specific<BundleSession> sessions_;
};

std::vector<TensorDifference> differences(const std::map<size_t, TensorNoise>& tensors) {
  std::vector<TensorDifference> result;
  for (const auto& [number, tensor] : tensors) {
    result.push_back({tensor.name, name_of(tensor.element), tensor.noise.sqnr_db(), tensor.noise.max_error,
                      tensor.noise.not_finite, tensor.noise.other_shapes});
  }
  return result;
}

// Takes the last `count` off the list.
std::vector<TensorDifference> split_off(std::vector<TensorDifference>& tensors, size_t count) {
  const std::span<const TensorDifference> last = std::span(tensors).last(count);
  std::vector<TensorDifference> taken(last.begin(), last.end());
  tensors.resize(tensors.size() - count);
  return taken;
}

std::vector<DriftRow> drift_rows(const std::map<size_t, Stretch>& stretches, size_t state_count) {
  std::vector<DriftRow> rows;
  for (const auto& [first, stretch] : stretches) {
    DriftRow& row = rows.emplace_back(DriftRow{first, stretch.last, stretch.samples, differences(stretch.outputs)});
    row.state = split_off(row.outputs, state_count);
  }
  return rows;
}

void expect_ports(std::string_view kind, const std::vector<std::string>& wanted, std::span<const BundlePort> ports,
                  const Bundle& bundle) {
  std::vector<std::string> found;
  for (const BundlePort& port : ports) found.push_back(port_text(port.name, port.type));
  if (found == wanted) return;
  throw Error("{}: its {} are {}, but the model's are {}", bundle.name(), kind, fmt::join(found, ", "),
              fmt::join(wanted, ", "))
      .advise("give the model that this bundle was converted from");
}

}  // namespace

std::optional<ClassScores> find_class_scores(const Graph& model) {
  for (size_t i = 0; i < returned_outputs(model).size(); ++i) {
    const Type& type = model.outputs()[i].value->type;
    const Dim* first = type.shape.begin() + (type.rank() > 1 ? 1 : 0);
    const Dim count = type.shape.count(static_cast<int>(first - type.shape.begin()), type.rank());
    const bool has_one_axis = std::count(first, type.shape.end(), count) == 1;
    if (is_float(type.element) && count.is_constant() && count.upper() > 1 && has_one_axis &&
        !follows_data(model, type.shape[0]))
      return ClassScores{i, count.upper()};
  }
  return std::nullopt;
}

void expect_same_ports(const Graph& model, const Bundle& bundle) {
  std::vector<std::string> inputs, outputs;
  for (const Value* input : model.inputs()) inputs.push_back(port_text(input->name, input->type));
  for (const Output& output : model.outputs()) outputs.push_back(port_text(output.name, output.value->type));
  expect_ports("inputs", inputs, bundle.inputs(), bundle);
  expect_ports("outputs", outputs, bundle.outputs(), bundle);
}

Comparison compare(const Graph& model, const Bundle& bundle, const Dataset& data, const CompareOptions& options) {
  expect_same_ports(model, bundle);
  const std::optional<ClassScores> scores = find_class_scores(model);
  if (options.labels) {
    if (!scores) {
      throw Error("{}: labels are for classifiers, and no output of the model is a row of class scores",
                  options.labels->source)
          .advise("leave --labels out");
    }
    expect_classes_below(*options.labels, data, scores->class_count);
  }

  const std::vector<Chunks> recordings = spread_recordings(data.recordings(), options.most_samples);
  Comparer comparer(model, bundle, data, options);
  Progress progress("comparing", chunk_count(recordings));
  Tally total;
  map_in_order(
      recordings.size(), [&](size_t i) { return comparer.measure(recordings[i], progress); },
      [&](const Tally& tally) { merge_tally(total, tally); });

  Comparison comparison{.samples = total.items,
                        .plan = std::string(bundle.plan()),
                        .plan_reason = std::string(bundle.fallback_reason()),
                        .outputs = differences(total.outputs),
                        .layers = differences(total.layers)};
  comparison.mask_inputs = comparer.mask_inputs();
  comparison.state = split_off(comparison.outputs, model.state_count);
  comparison.drift = drift_rows(total.drift, model.state_count);
  if (scores) {
    comparison.scores = model.outputs()[scores->output].name;
    comparison.class_count = scores->class_count;
    comparison.agreement = total.agreement;
  }
  if (options.labels) {
    comparison.float_accuracy = total.float_accuracy;
    comparison.bundle_accuracy = total.bundle_accuracy;
  }
  return comparison;
}

}  // namespace nopal
