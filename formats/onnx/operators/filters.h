// Interpolation filters, for Resize and GridSample.
#pragma once

#include <optional>

#include "formats/onnx/emitter.h"

namespace nopal::importer {

struct Filter {
  std::optional<float> cubic_coefficient;  // Keys's cubic; without one, the triangle
  float narrowing = 1;                     // below 1, the filter is widened against aliasing
};

// Both have the shape of the coordinates, and one more axis. The positions are consecutive whole numbers, as floats.
struct Taps {
  Value &positions, &weights;
};

Taps taps_around(Emitter& n, Value& coordinates, const Filter& filter);

// Whether 0 <= x <= size - 1.
Value& is_inside(Emitter& n, Value& x, Dim size);

}  // namespace nopal::importer
