// A program's sizes, once its symbols have values.
#pragma once

#include <cstdint>
#include <span>

#include "lib/runtime/tables.h"

namespace nopal::runtime {

void evaluate_dims(const schema::Program& program, std::span<const int64_t> symbols, std::span<int64_t> dims);

// The dim that a SetSize step sets, or null for any other step.
const schema::Dim* size_set_by(const schema::Step& step, const schema::Program& program);

// Gives a tensor its type and its shape, with size_of_dim(number) for each axis. False if a size is negative, or if
// the sizes other than 0 multiply to more than max_elements, so that no product of some of them can overflow.
template <class SizeOfDim>
[[nodiscard]] bool set_shape(Tensor& tensor, const schema::Tensor& stored, SizeOfDim size_of_dim) {
  tensor.element = element_of(stored);
  tensor.rank = 0;
  int64_t product = 1;
  for (const uint32_t dim : span_of(stored.shape())) {
    const int64_t size = size_of_dim(dim);
    tensor.shape[tensor.rank++] = size;
    if (size < 0 || size > max_elements / product) return false;
    if (size > 0) product *= size;
  }
  return true;
}

// The same for a constant, whose dims are plain numbers.
[[nodiscard]] bool set_constant_shape(Tensor& tensor, const schema::Tensor& stored, const schema::Program& program);

}  // namespace nopal::runtime
