// A reshape that the memory plan could not make a view. One that it could has no tasks.
#include "lib/kernels/common/copy_bytes.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// A tensor as runs of bytes. A dense one is a single run.
struct Runs {
  uint8_t* data;
  int64_t length, pitch;

  explicit Runs(const Tensor& tensor) : data(data_of<uint8_t>(tensor)) {
    const bool is_dense = tensor.pitch() == tensor.columns() || tensor.rows() == 1;
    length = (is_dense ? tensor.count() : tensor.columns()) * size_of(tensor.element);
    pitch = is_dense ? length : tensor.pitch() * size_of(tensor.element);
  }
  uint8_t* at(int64_t byte) const { return data + byte / length * pitch + byte % length; }
  int64_t left_after(int64_t byte) const { return length - byte % length; }

  friend bool operator==(const Runs&, const Runs&) = default;
};

Status run_reshape(const Call* call, const Task* task) {
  const Runs from(*call->inputs[0]), to(*call->outputs[0]);
  const Range bytes = state_of<Blocks>(call)[task->index];
  for (int64_t done = bytes.first; done < bytes.end();) {
    const int64_t count = smaller(bytes.end() - done, smaller(from.left_after(done), to.left_after(done)));
    copy_bytes(to.at(done), from.at(done), count);
    done += count;
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(reshape)(const Call* call, Schedule* schedule) {
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const int64_t bytes = Runs(x) == Runs(y) ? 0 : y.count() * size_of(y.element);
  auto& blocks = state_of<Blocks>(call) = Blocks::split(bytes, task_count(bytes / 16, call->threads), alignment);
  schedule->run = run_reshape;
  schedule->tasks[0] = blocks.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
