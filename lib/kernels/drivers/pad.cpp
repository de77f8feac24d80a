// Padding in every mode. Along each axis the output is a few stretches, in each of which the source moves by a fixed
// step, so the whole is a few strided copies.
#include "lib/kernels/common/strided_copy.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Stretch {
  int64_t length;
  int64_t source;  // the first position in the input, or -1 for the fill
  int64_t step;
};

// The stretch that starts at a position, which counts from the input's start.
Stretch stretch_from(PadParams::Mode mode, int64_t position, int64_t size) {
  const auto wrapped = [&](int64_t period) { return (position % period + period) % period; };
  if (position >= 0 && position < size) return {size - position, position, 1};
  if (mode == PadParams::wrap) return {size - wrapped(size), wrapped(size), 1};
  if (mode == PadParams::reflect && size > 1) {
    const int64_t period = 2 * (size - 1), phase = wrapped(period);
    return phase < size ? Stretch{size - phase, phase, 1} : Stretch{period - phase, period - phase, -1};
  }
  const int64_t edge = position < 0 ? 0 : size - 1;
  return {position < 0 ? -position : INT64_MAX, mode == PadParams::constant ? -1 : edge, 0};
}

class Padding {
 public:
  Padding(const Call* call, int64_t part)
      : call_(call), x_(*call->inputs[0]), y_(*call->outputs[0]), bytes_(size_of(y_.element)), part_(part) {}

  // The stretches of the axes before this one are chosen, and start at those offsets.
  void write(int axis, int64_t from, int64_t to) {
    if (axis == y_.rank) return copy(data_of<uint8_t>(x_) + from, to, false);
    const int64_t from_stride = x_.strides[axis] * bytes_, to_stride = y_.strides[axis] * bytes_;
    for (int64_t done = 0, length = 0; done < y_.shape[axis]; done += length) {
      const Stretch stretch = stretch_from(params_of<PadParams>(call_).mode, done - call_->dims[axis], x_.shape[axis]);
      length = smaller(stretch.length, y_.shape[axis] - done);
      axes_[axis] = {length, stretch.step * from_stride, to_stride};
      if (stretch.source >= 0)
        write(axis + 1, from + stretch.source * from_stride, to + done * to_stride);
      else
        fill(axis + 1, to + done * to_stride);
    }
  }

 private:
  void fill(int first_whole_axis, int64_t to) {
    for (int axis = first_whole_axis; axis < y_.rank; ++axis)
      axes_[axis] = {y_.shape[axis], 0, y_.strides[axis] * bytes_};
    copy(call_->inputs[1]->data, to, true);
  }

  [[gnu::noinline]] void copy(const void* from, int64_t to, bool is_fill) const {
    StridedCopy block(from, data_of<uint8_t>(y_) + to);
    for (int axis = 0; axis < y_.rank; ++axis)
      block.add({axes_[axis].size, is_fill ? 0 : axes_[axis].from, axes_[axis].to});
    if (block.settle(bytes_, plain_copy_for) > 0) block.run(part_, state_of<int64_t>(call_));
  }

  const Call* call_;
  const Tensor &x_, &y_;
  int64_t bytes_, part_;
  CopyAxis axes_[max_rank] = {};
};

Status run_pad(const Call* call, const Task* task) {
  Padding(call, task->index).write(0, 0, 0);
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(pad)(const Call* call, Schedule* schedule) {
  const Tensor& y = *call->outputs[0];
  schedule->run = run_pad;
  schedule->tasks[0] = state_of<int64_t>(call) = task_count(y.count() * size_of(y.element) / 8, call->threads);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
