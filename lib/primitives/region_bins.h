// Where the samples of a region's bins lie. Freestanding: the tuned kernel shares it, and so gives the same bits.
#pragma once

#include <stdint.h>

namespace nopal {

inline constexpr int most_bin_samples = 4096;  // along one axis

// The two pixels that a sample lies between, as offsets, and their weights.
struct Neighbours {
  int64_t offsets[2] = {};
  float weights[2] = {};
};

// One axis of one bin of a region.
struct BinSide {
  float region_start, length;
  int64_t number;
  int64_t size, stride;  // of the picture

  float sample_count(int given) const { return given > 0 ? static_cast<float>(given) : __builtin_ceilf(length); }

  // A sample that is more than a pixel outside the picture has no weight.
  Neighbours sample(int index, float count) const {
    const float at =
        region_start + static_cast<float>(number) * length + (static_cast<float>(index) + 0.5F) * length / count;
    const bool is_near = at >= -1 && at <= static_cast<float>(size);
    if (!is_near) return {};
    const int64_t low = at > 0 ? static_cast<int64_t>(at) : 0;
    if (low >= size - 1) return {{(size - 1) * stride, (size - 1) * stride}, {1, 0}};
    const float fraction = at > 0 ? at - static_cast<float>(low) : 0;
    return {{low * stride, (low + 1) * stride}, {1 - fraction, fraction}};
  }
};

}  // namespace nopal
