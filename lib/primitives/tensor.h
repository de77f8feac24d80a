// A tensor in memory, as the reference and the tuned kernels both see it. Freestanding, and frozen: code in released
// bundles reads this struct.
#pragma once

#include <stdint.h>

#include "lib/primitives/element_type.h"
#include "lib/primitives/packing.h"

namespace nopal {

inline constexpr int max_rank = 8;

struct Tensor {
  void* data = nullptr;
  ElementType element = ElementType::f32;
  int32_t rank = 0;
  Packing packing;
  int64_t shape[max_rank] = {};
  int64_t strides[max_rank] = {};  // in elements; unused when packed

  // The product of the sizes of axes [first, last).
  constexpr int64_t count(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= shape[axis];
    return product;
  }
  constexpr int64_t count() const { return count(0, rank); }

  // Seen as a matrix, a tensor has its last axis for columns.
  constexpr int64_t rows() const { return count(0, rank - 1); }
  constexpr int64_t columns() const { return rank > 0 ? shape[rank - 1] : 1; }
  constexpr int64_t pitch() const { return rank > 1 ? strides[rank - 2] : columns(); }

  // Lays the rows out `row_pitch` elements apart, or densely if that is 0.
  constexpr void set_strides(int64_t row_pitch = 0) {
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      strides[axis] = stride;
      stride *= axis == rank - 1 && row_pitch != 0 ? row_pitch : shape[axis];
    }
  }

  // The stride along an axis of a result of `result_rank` axes, to which this tensor is broadcast.
  constexpr int64_t broadcast_stride(int axis, int result_rank) const {
    const int own = axis - (result_rank - rank);
    return own < 0 || shape[own] == 1 ? 0 : strides[own];
  }
};

}  // namespace nopal
