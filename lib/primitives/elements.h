// Reading, writing and visiting the elements of a tensor of any type, at any strides. Offsets are in elements.
#pragma once

#include <stddef.h>

#include <array>
#include <cstdint>

#include "lib/primitives/tensor.h"

namespace nopal {

using Index = std::array<int64_t, max_rank>;

// Steps to the next index in C order over the first `rank` axes. After the last, it returns false.
inline bool advance(Index& index, const int64_t* shape, int rank) {
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// Calls visit(index) for every index of the first `rank` axes. The other entries are 0.
template <class Visit>
void for_each_index(const int64_t* shape, int rank, Visit visit) {
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0) return;
  }
  Index index{};
  do visit(static_cast<const Index&>(index));
  while (advance(index, shape, rank));
}

inline int64_t offset_of(const Tensor& tensor, const Index& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) offset += index[axis] * tensor.strides[axis];
  return offset;
}

// For an index into a result of `rank` axes, to which the tensor is broadcast.
inline int64_t broadcast_offset_of(const Tensor& tensor, const Index& index, int rank) {
  int64_t offset = 0;
  for (int axis = 0; axis < rank; ++axis) offset += index[axis] * tensor.broadcast_stride(axis, rank);
  return offset;
}

// Calls visit(offsets) for every element of the first tensor, with its offset in each tensor, broadcast to the first.
template <size_t count, class Visit>
void for_each_broadcast(const std::array<const Tensor*, count>& tensors, Visit visit) {
  const Tensor& result = *tensors[0];
  for_each_index(result.shape, result.rank - 1, [&](const Index& row) {
    std::array<int64_t, count> offsets, steps;
    for (size_t i = 0; i < count; ++i) {
      offsets[i] = broadcast_offset_of(*tensors[i], row, result.rank);
      steps[i] = tensors[i]->broadcast_stride(result.rank - 1, result.rank);
    }
    for (int64_t column = 0; column < result.columns(); ++column) {
      visit(offsets);
      for (size_t i = 0; i < count; ++i) offsets[i] += steps[i];
    }
  });
}

template <class T>
T& element_at(const Tensor& tensor, int64_t offset) {
  return static_cast<T*>(tensor.data)[offset];
}

// The tensor whose first element is at that offset.
Tensor shifted(const Tensor& tensor, int64_t offset);

float half_to_float(uint16_t bits);
uint16_t float_to_half(float value);

// Any element as a number. Floats become integers towards zero, saturating, and NaN becomes 0.
double load_real(const Tensor& tensor, int64_t offset);
int64_t load_integer(const Tensor& tensor, int64_t offset);
void store_real(const Tensor& tensor, int64_t offset, double value);
void store_integer(const Tensor& tensor, int64_t offset, int64_t value);  // wraps around

// ONNX's Cast.
void cast_element(const Tensor& from, int64_t from_offset, const Tensor& to, int64_t to_offset);

void copy_element(const Tensor& from, int64_t from_offset, const Tensor& to, int64_t to_offset);

// Between tensors of one shape and type. They are either apart or the very same elements.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace nopal
