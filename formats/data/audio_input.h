// Cuts recordings into arrays for one input of a model, which decides their length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "formats/data/audio_settings.h"
#include "formats/data/input_spec.h"
#include "formats/data/wav.h"

namespace nopal {

class AudioChunker {
 public:
  // Throws if the input can't take such sound.
  AudioChunker(const AudioSettings& settings, const InputSpec& input);

  // The last chunk is the first that reaches the recording's end.
  size_t count(const Recording& recording) const;

  // With a batch of 1. Silence fills up a chunk that is too short for the input.
  Array chunk(const Recording& recording, size_t index) const;

 private:
  AudioSettings settings_;
  std::vector<int64_t> shape_;  // but for the time axis
  size_t time_axis_ = 0;
  bool bands_come_first_ = false;
  int64_t shortest_ = 0;  // in samples, as are the next two
  int64_t longest_ = 0;
  int64_t hop_ = 0;
};

}  // namespace nopal
