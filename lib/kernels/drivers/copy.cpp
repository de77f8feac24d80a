// Transpose, slice, concat and constant padding, each as copies between strided views. A copy whose source is its
// destination is what the memory plan calls a view, and is left out.
#include "lib/kernels/common/copy_bytes.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// Strides are in elements.
struct Axis {
  int64_t size, from, to;
};

class Copy {
 public:
  Copy(const Tensor& from, const Tensor& to)
      : from_(data_of<uint8_t>(from)), to_(data_of<uint8_t>(to)), element_bytes_(size_of(to.element)) {}

  void shift(int64_t from, int64_t to) {
    from_ += from * element_bytes_;
    to_ += to * element_bytes_;
  }

  // From the outermost. An axis that continues the one before it on both sides joins it.
  void add(Axis axis) {
    if (axis.size == 1) return;
    Axis& last = axes_[rank_ - 1];
    if (last.from == axis.from * axis.size && last.to == axis.to * axis.size && rank_ > 2)
      last = {last.size * axis.size, axis.from, axis.to};
    else
      axes_[rank_++] = axis;
  }

  int64_t bytes_moved() const {
    int64_t bytes = element_bytes_;
    bool is_view = from_ == to_;
    for (int i = 0; i < rank_; ++i) {
      bytes *= axes_[i].size;
      is_view = is_view && axes_[i].from == axes_[i].to;
    }
    return is_view ? 0 : bytes;
  }

  // The parts divide the outermost axis that has enough to share.
  void run(int64_t part, int64_t parts) {
    if (bytes_moved() == 0) return;
    Axis* shared = axes_;
    while (shared < axes_ + rank_ - 1 && shared->size < 2 * parts) ++shared;
    const int64_t first = shared->size * part / parts;
    shift(first * shared->from, first * shared->to);
    shared->size = shared->size * (part + 1) / parts - first;
    copy_from(0, from_, to_);
  }

 private:
  void copy_from(int axis, const uint8_t* from, uint8_t* to) const {
    if (axis < rank_ - 2) {
      const auto [size, from_stride, to_stride] = axes_[axis];
      for (int64_t i = 0; i < size; ++i)
        copy_from(axis + 1, from + i * from_stride * element_bytes_, to + i * to_stride * element_bytes_);
    } else if (element_bytes_ == 1) {
      copy_matrix(axes_[axis], axes_[axis + 1], from, to);
    } else {
      copy_matrix(axes_[axis], axes_[axis + 1], reinterpret_cast<const uint32_t*>(from),
                  reinterpret_cast<uint32_t*>(to));
    }
  }

  template <class T>
  [[gnu::noinline]] static void copy_matrix(Axis rows, Axis columns, const T* __restrict from, T* __restrict to) {
    if (columns.from == 1 && columns.to == 1) {
      for (int64_t row = 0; row < rows.size; ++row) {
        copy_bytes(reinterpret_cast<uint8_t*>(to + row * rows.to),
                   reinterpret_cast<const uint8_t*>(from + row * rows.from), columns.size * sizeof(T));
      }
    } else if (columns.size == 3 && columns.to == 1 && rows.from == 1 && rows.to == 3) {
      // Colour planes to pixels, which the compiler turns into shuffles.
#pragma clang loop vectorize(assume_safety) interleave(disable)
      for (int64_t row = 0; row < rows.size; ++row) {
        NOPAL_UNROLL
        for (int64_t column = 0; column < 3; ++column) to[row * 3 + column] = from[column * columns.from + row];
      }
    } else {
      copy_in_strips(rows, columns, from, to);
    }
  }

  // A strip is narrow enough that the cache lines which it reads are still there for its next row.
  template <class T>
  static void copy_in_strips(Axis rows, Axis columns, const T* from, T* to) {
    constexpr int64_t width = 32;
    for (int64_t first = 0; first < columns.size; first += width) {
      const int64_t end = smaller(first + width, columns.size);
      for (int64_t row = 0; row < rows.size; ++row) {
#pragma clang loop unroll_count(4)
        for (int64_t i = first; i < end; ++i)
          to[row * rows.to + i * columns.to] = from[row * rows.from + i * columns.from];
      }
    }
  }

  const uint8_t* from_;
  uint8_t* to_;
  int64_t element_bytes_;
  Axis axes_[max_rank + 2] = {{1, 0, 0}, {1, 0, 0}};  // so that there always is a matrix
  int rank_ = 2;
};

// Calls `use` with each copy of a phase. Only padding has a second phase: first the fill, then the input.
template <class Use>
void for_each_copy(const Call* call, int phase, Use use) {
  const auto& [kind, values] = params_of<CopyParams>(call);
  const Tensor& y = *call->outputs[0];
  const int pieces = kind == CopyParams::concat ? call->input_count : 1;
  for (int64_t piece = 0, position = 0; piece < pieces; ++piece) {
    const bool is_fill = kind == CopyParams::pad && phase == 0;
    const Tensor& x = *call->inputs[is_fill ? 1 : piece];
    Copy copy(x, y);
    for (int i = 0; i < y.rank; ++i) {
      if (is_fill) {
        copy.add({y.shape[i], 0, y.strides[i]});
      } else if (kind == CopyParams::transpose) {
        copy.add({y.shape[i], x.strides[values[i]], y.strides[i]});
      } else if (kind == CopyParams::slice) {
        copy.shift(call->dims[i] * x.strides[i], 0);
        copy.add({y.shape[i], x.strides[i] * values[i], y.strides[i]});
      } else {
        if (kind == CopyParams::pad) copy.shift(0, call->dims[i] * y.strides[i]);
        copy.add({x.shape[i], x.strides[i], y.strides[i]});
      }
    }
    if (kind == CopyParams::concat) {
      copy.shift(0, position * y.strides[values[0]]);
      position += x.shape[values[0]];
    }
    use(copy);
  }
}

Status run_copy(const Call* call, const Task* task) {
  for_each_copy(call, task->phase, [&](Copy& copy) { copy.run(task->index, state_of<int64_t[2]>(call)[task->phase]); });
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(copy)(const Call* call, Schedule* schedule) {
  schedule->run = run_copy;
  if (call->outputs[0]->count() == 0) return Status::ok;
  for (int phase = 0; phase < (params_of<CopyParams>(call).kind == CopyParams::pad ? 2 : 1); ++phase) {
    int64_t bytes = 0;
    for_each_copy(call, phase, [&](const Copy& copy) { bytes += copy.bytes_moved(); });
    schedule->tasks[phase] = state_of<int64_t[2]>(call)[phase] = bytes == 0 ? 0 : task_count(bytes / 8, call->threads);
  }
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
