// Resize along one axis. Where other axes lie within it, as a picture's channels do, whole runs share their taps.
#include "lib/kernels/common/copy_bytes.h"
#include "lib/kernels/common/walk.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

class Resizing {
 public:
  static void prepare(const Call* call, Schedule* schedule);

 private:
  // In y and in x, and the number of the output along the axis.
  using Offsets = Walk<4>::Offsets;

  template <auto write>
  static Status run(const Call* call, const Task* task) {
    const Resizing& self = walk_state_of<Resizing>(call);
    return self.walk_.for_each_run(self.parts_[task->index], [&](const Offsets& at, int64_t count) {
      (self.*write)(at, count);
      return true;
    });
  }

  // Positions outside the input stand for its edge.
  NOPAL_INLINE const uint8_t* source(const Offsets& at, int64_t tap = 0) const {
    return x_ + at[1] + smaller(larger(smaller(positions_[at[2]], last_) + tap, 0), last_) * stride_;
  }

  NOPAL_INLINE void copy_run(const Offsets& at, int64_t count) const {
    copy_bytes(y_ + at[0], source(at), count * bytes_);
  }

  template <class Word>
  NOPAL_INLINE void copy_each(const Offsets& first, int64_t count) const {
    for (Offsets at = first; count > 0; --count, at += walk_.steps()) store(y_ + at[0], load<Word>(source(at)));
  }

  // Calls add(source, weight) for each tap. One with no weight is left out, so that it may hold an infinity.
  template <class Add>
  NOPAL_INLINE void for_each_tap(const Offsets& at, Add add) const {
    const float* weights = weights_ + at[2] * weights_pitch_;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      if (weights[tap] != 0) add(reinterpret_cast<const float*>(source(at, tap)), weights[tap]);
    }
  }

  template <int Vectors>
  NOPAL_INLINE void blend_vectors(const Offsets& at, int64_t first, int64_t count) const {
    Floats sums[Vectors] = {};
    for_each_tap(at, [&](const float* from, float weight) __attribute__((always_inline)) {
      NOPAL_UNROLL
      for (int64_t v = 0; v < Vectors; ++v)
        sums[v] = math::fma(load_numbers(from + first + v * lanes, count / Vectors), splat(weight), sums[v]);
    });
    store_numbers(reinterpret_cast<float*>(y_ + at[0]) + first, sums, count);
  }

  NOPAL_INLINE void blend_run(const Offsets& at, int64_t count) const {
    constexpr int64_t wide = int64_t{4} * lanes;
    int64_t done = 0;
    for (; done + wide <= count; done += wide) blend_vectors<4>(at, done, wide);
    for (; done < count; done += lanes) blend_vectors<1>(at, done, smaller(count - done, lanes));
  }

  NOPAL_INLINE void blend_each(const Offsets& first, int64_t count) const {
    for (Offsets at = first; count > 0; --count, at += walk_.steps()) {
      float sum = 0;
      for_each_tap(at, [&](const float* from, float weight) { sum = math::fma(*from, weight, sum); });
      store(y_ + at[0], sum);
    }
  }

  Walk<4> walk_;
  Blocks parts_;
  uint8_t* y_ = nullptr;
  const uint8_t* x_ = nullptr;
  const int64_t* positions_ = nullptr;
  const float* weights_ = nullptr;
  int64_t taps_ = 0, weights_pitch_ = 0;
  int64_t bytes_ = 0;              // of an element
  int64_t last_ = 0, stride_ = 0;  // along the input's axis
};

void Resizing::prepare(const Call* call, Schedule* schedule) {
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const int resized = params_of<AxisParams>(call).axis;
  const Tensor* weights = call->input_count == 3 ? call->inputs[2] : nullptr;
  const int64_t bytes = size_of(y.element);
  Resizing& self = walk_state_of<Resizing>(call) = {};
  self.y_ = data_of<uint8_t>(y);
  self.x_ = data_of<uint8_t>(x);
  self.positions_ = data_of<int64_t>(*call->inputs[1]);
  self.bytes_ = bytes;
  self.last_ = x.shape[resized] - 1;
  self.stride_ = x.strides[resized] * bytes;
  if (weights != nullptr) {
    self.weights_ = data_of<float>(*weights);
    self.taps_ = weights->columns();
    self.weights_pitch_ = weights->pitch();
  }
  for (int axis = y.rank - 1; axis >= 0; --axis) {
    const int64_t stride = y.strides[axis] * bytes;
    self.walk_.add_outer(y.shape[axis],
                         axis == resized ? Offsets{stride, 0, 1} : Offsets{stride, x.strides[axis] * bytes});
  }
  const bool has_runs = __builtin_reduce_or(self.walk_.steps() != Offsets{bytes, bytes}) == 0;
  if (weights != nullptr)
    schedule->run = has_runs ? run<&Resizing::blend_run> : run<&Resizing::blend_each>;
  else if (has_runs)
    schedule->run = run<&Resizing::copy_run>;
  else
    schedule->run = with_word(bytes, []<class Word>(Word) { return computed(run<&Resizing::copy_each<Word>>); });
  const int64_t cycles = y.count() * (2 + self.taps_) / (has_runs ? lanes / 2 : 1);
  self.parts_ = Blocks::split(y.count(), task_count(cycles, call->threads), alignment);
  schedule->tasks[0] = self.parts_.count();
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(resize)(const Call* call, Schedule* schedule) {
  Resizing::prepare(call, schedule);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
