// The type of a value in the graph.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lib/primitives/dim.h"
#include "lib/primitives/packing.h"

namespace nopal {

// What integer codes stand for: (code - zero) * scale. Primitives compute on the codes themselves, and the stages
// around them spell out the scaling, so this is for passes and reports.
struct Quantization {
  int axis = 0;
  std::vector<float> scales;   // one, or one for each index along the axis
  std::vector<int32_t> zeros;  // as many

  bool is_per_tensor() const { return scales.size() == 1; }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

struct Type {
  ElementType element = ElementType::f32;
  Shape shape;
  std::shared_ptr<const Quantization> quantization;
  Packing packing;

  int rank() const { return shape.rank(); }

  // Stored densely, at the upper bounds of the sizes.
  int64_t max_bytes() const;
};

}  // namespace nopal
