// A tensor's elements as the contiguous runs in which they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lib/primitives/tensor.h"

namespace nopal::runtime {

inline std::span<const int64_t> shape_of(const Tensor& tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }
inline size_t bytes_of(const Tensor& tensor) { return tensor.count() * size_of(tensor.element); }

// Calls visit(offset, count), in elements and in C order: once for a dense tensor, and otherwise for each row.
template <class Visit>
void for_each_run(const Tensor& tensor, Visit visit) {
  if (tensor.count() == 0) return;
  if (tensor.pitch() == tensor.columns()) {
    visit(int64_t{0}, tensor.count());
  } else {
    for (int64_t row = 0, rows = tensor.rows(); row < rows; ++row) visit(row * tensor.pitch(), tensor.columns());
  }
}

// The same, as visit(bytes).
template <class Visit>
void for_each_byte_run(const Tensor& tensor, Visit visit) {
  const int64_t size = size_of(tensor.element);
  for_each_run(tensor, [&](int64_t offset, int64_t count) {
    visit(std::span(static_cast<std::byte*>(tensor.data) + offset * size, count * size));
  });
}

// To and from dense memory at any alignment.
void copy_in(const void* dense, const Tensor& tensor);
void copy_out(const Tensor& tensor, void* dense);

}  // namespace nopal::runtime
