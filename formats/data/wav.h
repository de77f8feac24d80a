// WAV files: integer PCM of 8 to 32 bits and float of 32 or 64, plain or WAVE_FORMAT_EXTENSIBLE, RIFF or RF64.
// Errors don't name the file.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/support/bytes.h"

namespace nopal {

inline constexpr int lowest_sample_rate = 1'000, highest_sample_rate = 768'000;

struct Recording {
  int sample_rate = 0;
  int channels = 0;
  int sample_bytes = 0;
  bool is_float = false;
  Bytes data;  // the channels are interleaved

  int64_t length() const { return static_cast<int64_t>(data.size()) / (channels * sample_bytes); }
};

bool is_wav(const Bytes& file);

// Reads only the header, and shares the file's bytes. There is at least one sample.
Recording parse_wav(const Bytes& file);

// The mean of the channels, with full scale as 1, and 0 outside the recording. Throws on NaN or infinity.
std::vector<float> mono_samples(const Recording& recording, int64_t first, int64_t count);

}  // namespace nopal
