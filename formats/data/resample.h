// Antialiased resizing with Pillow's arithmetic, since that is what most models were trained and scored on.
#pragma once

#include <cstdint>

#include "formats/data/picture.h"
#include "formats/data/preprocessing.h"

namespace nopal {

// Along one axis: the picture is resized to `resized` pixels, of which `count` from `first` are kept.
struct ResampledAxis {
  int64_t resized = 0;
  int64_t first = 0;
  int64_t count = 0;
};

// Computes only the pixels that are kept. The picture has 1 or 3 channels.
Picture resample(const Picture& picture, ResampledAxis across, ResampledAxis down, Interpolation interpolation);

}  // namespace nopal
