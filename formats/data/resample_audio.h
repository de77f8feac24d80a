// A recording at another sample rate, through a windowed sinc. Any stretch of it is computed alone, and is the same as
// that part of the whole.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/data/wav.h"

namespace nopal {

int64_t resampled_length(const Recording& recording, int rate);

// Mono. At the recording's own rate, these are its own samples.
std::vector<float> resampled_samples(const Recording& recording, int rate, int64_t first, int64_t count);

}  // namespace nopal
