// Indexing by tensors, as Gather and Scatter share it.
#pragma once

#include "lib/primitives/definition.h"

namespace nopal::primitives {

// The shape of x[..., indices...], where the indices stand from `axis` on.
Fault infer_indexed(const Shape& x, int axis, std::span<const TensorType> indices, Shape& indexed);

// Sees `indexed`, a tensor of that shape, as blocks: each is the axes after the indexed ones, and has its like in x.
class IndexedBlocks {
 public:
  IndexedBlocks(const Tensor& x, int axis, std::span<const Tensor* const> indices, const Tensor& indexed);

  // Calls visit(block of x, block of indexed) for each in C order, until there is a fault.
  template <class Visit>
  Fault for_each(Visit visit) const {
    Fault fault = nullptr;
    for_each_index(indexed_.shape, outer_rank_, [&](const Index& index) {
      int64_t offset = 0;
      if (fault == nullptr) fault = locate(index, offset);
      if (fault == nullptr) fault = visit(block(x_, offset), block(indexed_, offset_of(indexed_, index)));
    });
    return fault;
  }

 private:
  Fault locate(const Index& index, int64_t& offset) const;
  Tensor block(const Tensor& tensor, int64_t offset) const;

  const Tensor &x_, &indexed_;
  std::span<const Tensor* const> indices_;
  int axis_, block_rank_, outer_rank_;
};

}  // namespace nopal::primitives
