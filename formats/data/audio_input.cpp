#include "formats/data/audio_input.h"

#include <algorithm>
#include <utility>

#include "formats/data/log_mel.h"
#include "formats/data/resample_audio.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

// The axes that are longer than 1, without the batch. There must be `count` of them.
std::vector<size_t> sound_axes(const InputSpec& input, size_t count) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < input.upper.size(); ++axis) {
    if (input.upper[axis] > 1) axes.push_back(axis);
  }
  if (axes.size() == count + 1 && axes[0] == 0) axes.erase(axes.begin());
  if (axes.size() == count && is_float(input.element)) return axes;
  throw Error("input '{}' takes {} {}, which is no {}", input.name, name_of(input.element), input.shape_text(),
              count == 1 ? "mono float waveform" : "float spectrogram")
      .advise(R"(a waveform has one long axis, and "log_mel" gives two; give any other features as .npy files)");
}

std::vector<float> bands_by_frames(const std::vector<float>& frames, size_t bands) {
  std::vector<float> transposed(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) transposed[i % bands * (frames.size() / bands) + i / bands] = frames[i];
  return transposed;
}

}  // namespace

AudioChunker::AudioChunker(const AudioSettings& settings, const InputSpec& input)
    : settings_(settings), shape_(input.upper.size(), 1) {
  const std::vector<size_t> axes = sound_axes(input, settings.log_mel ? 2 : 1);
  time_axis_ = axes.back();
  int64_t step = 1;
  if (const auto& mel = settings.log_mel) {
    const auto holds_bands = [&](size_t axis) {
      return input.lower[axis] == mel->bands && input.upper[axis] == mel->bands;
    };
    if (std::ranges::none_of(axes, holds_bands)) {
      throw Error("input '{}' takes {}, which has no axis of {} mel bands", input.name, input.shape_text(), mel->bands)
          .advise(R"(set "bands" in "log_mel" to the model's number)");
    }
    bands_come_first_ = holds_bands(axes[0]);
    time_axis_ = axes[bands_come_first_ ? 1 : 0];
    shape_[axes[bands_come_first_ ? 0 : 1]] = mel->bands;
    step = mel->frame_hop;
  }
  shortest_ = std::max<int64_t>(input.lower[time_axis_], 1) * step;
  longest_ = settings.chunk > 0 ? settings.chunk : input.upper[time_axis_] * step;
  hop_ = settings.hop > 0 ? settings.hop : longest_;
  if (longest_ < shortest_ || longest_ / step > input.upper[time_axis_]) {
    throw Error(R"(a "chunk" of {} samples doesn't fit input '{}', which takes {})", longest_, input.name,
                input.shape_text())
        .advise(R"(leave "chunk" out, or convert the model for that length with --input-shape or --dim)");
  }
}

size_t AudioChunker::count(const Recording& recording) const {
  const int64_t length = resampled_length(recording, settings_.sample_rate);
  // With a hop longer than a chunk, the one that reaches the end could start beyond it.
  const int64_t last_start = std::clamp<int64_t>(length - longest_ + hop_ - 1, 0, length - 1);
  return last_start / hop_ + 1;
}

Array AudioChunker::chunk(const Recording& recording, size_t index) const {
  const int rate = settings_.sample_rate;
  const int64_t first = static_cast<int64_t>(index) * hop_;
  const int64_t count = std::clamp<int64_t>(resampled_length(recording, rate) - first, 0, longest_);
  std::vector<float> values = resampled_samples(recording, rate, first, count);
  values.resize(std::max(count, shortest_));

  std::vector<int64_t> shape = shape_;
  shape[time_axis_] = std::ssize(values);
  if (const auto& mel = settings_.log_mel) {
    shape[time_axis_] /= mel->frame_hop;
    values = log_mel_features(values, rate, *mel);
    if (bands_come_first_) values = bands_by_frames(values, mel->bands);
  }
  return Array::of(std::move(shape), std::move(values));
}

}  // namespace nopal
