#include "lib/primitives/indexing.h"

namespace nopal::primitives {

Fault infer_indexed(const Shape& x, int axis, std::span<const TensorType> indices, Shape& indexed) {
  if (axis < 0 || axis + std::ssize(indices) > x.rank()) return "the input has no such axis";
  Shape common;
  for (const TensorType& index : indices) {
    if (index.element != ElementType::i32 && index.element != ElementType::i64) return "indices must be i32 or i64";
    if (!broadcast(common, index.shape)) return "the indices can't be broadcast together";
  }
  const auto count = static_cast<int>(indices.size());
  if (x.rank() - count + common.rank() > max_rank) return "the result has more than 8 axes";
  indexed = Shape(x.begin(), x.begin() + axis);
  for (const Dim size : common) indexed.push_back(size);
  for (int rest = axis + count; rest < x.rank(); ++rest) indexed.push_back(x[rest]);
  return nullptr;
}

IndexedBlocks::IndexedBlocks(const Tensor& x, int axis, std::span<const Tensor* const> indices, const Tensor& indexed)
    : x_(x),
      indexed_(indexed),
      indices_(indices),
      axis_(axis),
      block_rank_(x.rank - axis - static_cast<int>(indices.size())),
      outer_rank_(indexed.rank - block_rank_) {}

Fault IndexedBlocks::locate(const Index& index, int64_t& offset) const {
  int axis = 0;
  for (; axis < axis_; ++axis) offset += index[axis] * x_.strides[axis];
  for (const Tensor* positions : indices_) {
    const int64_t position = load_integer(*positions, broadcast_offset_of(*positions, index, outer_rank_));
    if (position < -x_.shape[axis] || position >= x_.shape[axis]) return "an index is out of range";
    offset += (position < 0 ? position + x_.shape[axis] : position) * x_.strides[axis];
    ++axis;
  }
  return nullptr;
}

Tensor IndexedBlocks::block(const Tensor& tensor, int64_t offset) const {
  Tensor part = shifted(tensor, offset);
  part.rank = block_rank_;
  std::copy_n(tensor.shape + tensor.rank - block_rank_, block_rank_, part.shape);
  std::copy_n(tensor.strides + tensor.rank - block_rank_, block_rank_, part.strides);
  return part;
}

}  // namespace nopal::primitives
