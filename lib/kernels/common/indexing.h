// What gather and scatter share. Each element of a plain tensor has its like in a table, at the place that the index
// tensors give: gather's output and input, or scatter's updates and output.
#pragma once

#include "lib/kernels/common/walk.h"

namespace nopal::kernels::NOPAL_ISA {

class Indexing {
 public:
  void prepare(const Tensor& plain, const Tensor& table, int axis, const Tensor* const* indices, int count) {
    *this = {};
    const int64_t bytes = size_of(table.element);
    plain_ = data_of<uint8_t>(plain);
    table_ = data_of<uint8_t>(table);
    count_ = count;
    for (int i = 0; i < count; ++i) {
      lists_[i] = {data_of<uint8_t>(*indices[i]), table.shape[axis + i], table.strides[axis + i] * bytes,
                   indices[i]->element == ElementType::i64};
    }
    const int extra_axes = plain.rank - table.rank, first_inner = axis + count + extra_axes;
    for (int own = plain.rank - 1; own >= 0; --own) {
      Offsets strides{plain.strides[own] * bytes};
      if (own >= axis && own < first_inner) {
        for (int i = 0; i < count; ++i) strides[first_list + i] = byte_stride(*indices[i], own, first_inner);
      } else {
        strides[1] = table.strides[own < axis ? own : own - extra_axes] * bytes;
      }
      walk_.add_outer(plain.shape[own], strides);
    }
    has_runs_ = __builtin_reduce_or(walk_.steps() != Offsets{bytes, bytes}) == 0;
  }

  // Whether the indices pick runs of adjoining elements.
  bool has_runs() const { return has_runs_; }

  // Calls visit(plain, table, count) for each of those runs.
  template <class Visit>
  NOPAL_INLINE Status for_each_run(Range elements, Visit visit) const {
    return walk_.for_each_run(elements, [&](const Offsets& at, int64_t count) __attribute__((always_inline)) {
      int64_t offset = at[1];
      for (int i = 0; i < count_; ++i) {
        if (!lists_[i].add_offsets(at[first_list + i], 0, &offset, 1)) return false;
      }
      visit(plain_ + at[0], table_ + offset, count);
      return true;
    });
  }

  // Elements of the plain tensor, and for each the offset of its like.
  struct Batch {
    uint8_t *plain, *table;
    int64_t step, count;
    int64_t offsets[64];
  };

  Status for_each_batch(Range elements, void (*visit)(const Batch&)) const {
    const Offsets& steps = walk_.steps();
    Batch batch;
    batch.table = table_;
    batch.step = steps[0];
    return walk_.for_each_run(elements, [&](const Offsets& first, int64_t count) {
      Offsets at = first;
      for (int64_t done = 0; done < count; done += batch.count, at += steps * batch.count) {
        batch.plain = plain_ + at[0];
        batch.count = smaller(count - done, sizeof batch.offsets / sizeof(int64_t));
        for (int64_t i = 0; i < batch.count; ++i) batch.offsets[i] = at[1] + i * steps[1];
        for (int i = 0; i < count_; ++i) {
          if (!lists_[i].add_offsets(at[first_list + i], steps[first_list + i], batch.offsets, batch.count))
            return false;
        }
        visit(batch);
      }
      return true;
    });
  }

 private:
  static constexpr int first_list = 2;  // in the walk, after the plain tensor and the table
  using Offsets = Walk<first_list + most_indices>::Offsets;

  // An index tensor, and the table's axis that it is for.
  struct List {
    const uint8_t* data;
    int64_t size, stride;
    bool is_wide;

    // Returns false for an index that is out of range.
    NOPAL_INLINE bool add_offsets(int64_t first, int64_t step, int64_t* __restrict offsets, int64_t count) const {
      for (int64_t i = 0; i < count; ++i) {
        const uint8_t* at = data + first + i * step;
        const int64_t index = is_wide ? load<int64_t>(at) : load<int32_t>(at);
        const int64_t position = index < 0 ? index + size : index;
        if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(size)) return false;
        offsets[i] += position * stride;
      }
      return true;
    }
  };

  Walk<first_list + most_indices> walk_;
  List lists_[most_indices] = {};
  uint8_t *plain_ = nullptr, *table_ = nullptr;
  int count_ = 0;
  bool has_runs_ = false;
};

}  // namespace nopal::kernels::NOPAL_ISA
