// A walk through several tensors at once, in the C order of one shape. Each tensor has strides of its own, in bytes.
#pragma once

#include "lib/kernels/common/base.h"
#include "lib/kernels/walk_params.h"

namespace nopal::kernels::NOPAL_ISA {

template <class State>
State& walk_state_of(const Call* call) {
  static_assert(sizeof(State) <= walk_state_bytes);
  return *static_cast<State*>(call->state);
}

// Along an axis of a result of `rank` axes, to which the tensor is broadcast.
constexpr int64_t byte_stride(const Tensor& tensor, int axis, int rank) {
  return tensor.broadcast_stride(axis, rank) * size_of(tensor.element);
}

// A function's address, for a `switch` to return. The compiler can't gather these into a table, which no routine may
// have.
template <class Function>
NOPAL_INLINE Function* computed(Function* address) {
  __asm__("" : "+r"(address));
  return address;
}

// Calls `use` with a value of the unsigned type of that size.
template <class Use>
NOPAL_INLINE auto with_word(int64_t bytes, Use use) {
  if (bytes == 4) return use(uint32_t{});
  if (bytes == 1) return use(uint8_t{});
  return bytes == 8 ? use(uint64_t{}) : use(uint16_t{});
}

template <int Tensors>
class Walk {
 public:
  using Offsets = Vector<int64_t, Tensors>;

  // Axes come from the innermost. One that continues the last in every tensor joins it.
  void add_outer(int64_t size, const Offsets& strides) {
    if (size == 1) return;
    if (rank_ > 0 && __builtin_reduce_or(strides != strides_[rank_ - 1] * sizes_[rank_ - 1]) == 0)
      sizes_[rank_ - 1] *= size;
    else
      push(size, strides);
  }

  // An axis that stays, even if its size is 1.
  void push(int64_t size, const Offsets& strides) {
    sizes_[rank_] = size;
    strides_[rank_++] = strides;
  }

  bool has_axes() const { return rank_ > 0; }

  // From one element of a run to the next.
  const Offsets& steps() const { return strides_[0]; }

  // Calls visit(offsets, count) for each run along the innermost axis, among those elements. The first that returns
  // false ends the walk.
  template <class Visit>
  NOPAL_INLINE Status for_each_run(Range elements, Visit visit) const {
    int64_t index[max_rank + 1] = {};
    Offsets at{};
    for (int64_t axis = 0, rest = elements.first; rest > 0; rest /= sizes_[axis++]) {
      index[axis] = rest % sizes_[axis];
      at += strides_[axis] * index[axis];
    }
    Offsets row = at - strides_[0] * index[0];
    for (int64_t left = elements.count, length = sizes_[0] - index[0];; length = sizes_[0], at = row) {
      if (!visit(at, smaller(length, left))) return Status::bad_data;
      left -= length;
      if (left <= 0) return Status::ok;
      int axis = 1;
      for (; ++index[axis] == sizes_[axis]; index[axis++] = 0) row -= strides_[axis] * (sizes_[axis] - 1);
      row += strides_[axis];
    }
  }

 private:
  Offsets strides_[max_rank + 1] = {};
  int64_t sizes_[max_rank + 1] = {1};
  int rank_ = 0;
};

}  // namespace nopal::kernels::NOPAL_ISA
