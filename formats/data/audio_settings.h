// How a recording becomes a model's inputs: mix down, resample, cut into chunks, and perhaps take log-mel features.
#pragma once

#include <optional>

namespace nopal {

// The defaults are Whisper's.
struct MelSettings {
  int bands = 80;
  int fft_size = 400;
  int frame_hop = 160;

  friend bool operator==(const MelSettings&, const MelSettings&) = default;
};

// Lengths are in samples, after resampling.
struct AudioSettings {
  int sample_rate = 16'000;
  int chunk = 0;  // or 0 for the most that the input takes
  int hop = 0;    // from one chunk's start to the next one's, or 0 for a chunk's length
  std::optional<MelSettings> log_mel;

  friend bool operator==(const AudioSettings&, const AudioSettings&) = default;
};

}  // namespace nopal
