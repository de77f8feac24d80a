// Sees through chains of reshapes, transposes, slices, broadcasts and scalings, to where a value's elements come from.
#pragma once

#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

struct StridedAxis {
  Dim size;
  Dim stride;  // in elements

  friend bool operator==(const StridedAxis&, const StridedAxis&) = default;
};

using StridedAxes = std::vector<StridedAxis>;

// With no axis of size 1, and none that continues the next. Equal walks through memory are then equal lists.
StridedAxes merged_axes(const StridedAxes& axes);

// A value's elements in C order are `factor` times those that these axes visit in the source, were that dense.
struct StridedView {
  Value* source;
  Dim offset;
  StridedAxes axes;  // merged
  double factor = 1;
  bool only_reshapes = true;  // so that it has cost nothing

  // Whether it has all of the source's elements, in their order.
  bool is_whole_source() const;
};

// The value as a view of each tensor before it in such a chain, the earliest first, and last of itself.
std::vector<StridedView> strided_views_of(Value& value);

}  // namespace nopal
