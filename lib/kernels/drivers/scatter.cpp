// Scatter: replacing in any type, or combining floats. The first phase copies the input, unless the output lies over
// it. The second is one task, because updates of one element must come in order.
#include "lib/kernels/common/indexing.h"
#include "lib/kernels/common/strided_copy.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Scattering {
  Indexing indexing;
  StridedCopy copy;
  int64_t copy_parts;
};

template <class T, ExactOperation Operation>
void scatter_elements(const Indexing::Batch& __restrict batch) {
  for (int64_t i = 0; i < batch.count; ++i) {
    uint8_t* to = batch.table + batch.offsets[i];
    T update = load<T>(batch.plain + i * batch.step);
    if constexpr (Operation == ExactOperation::add) update = load<T>(to) + update;
    if constexpr (Operation == ExactOperation::multiply) update = load<T>(to) * update;
    if constexpr (Operation == ExactOperation::min) update = math::at_most(load<T>(to), update);
    if constexpr (Operation == ExactOperation::max) update = math::at_least(load<T>(to), update);
    store(to, update);
  }
}

auto scatter_function(ExactOperation operation, int64_t bytes) {
  using enum ExactOperation;
  switch (operation) {
    case add: return computed(scatter_elements<float, add>);
    case multiply: return computed(scatter_elements<float, multiply>);
    case min: return computed(scatter_elements<float, min>);
    case max: return computed(scatter_elements<float, max>);
    default: return with_word(bytes, []<class Word>(Word) { return computed(scatter_elements<Word, replace>); });
  }
}

Status run_scatter(const Call* call, const Task* task) {
  const auto& [indexing, copy, copy_parts] = walk_state_of<Scattering>(call);
  if (task->phase == 0) {
    copy.run(task->index, copy_parts);
    return Status::ok;
  }
  const ExactOperation operation = params_of<AxisParams>(call).operation;
  const int64_t bytes = size_of(call->outputs[0]->element);
  const Range updates{0, call->inputs[1]->count()};
  if (operation != ExactOperation::replace || !indexing.has_runs())
    return indexing.for_each_batch(updates, scatter_function(operation, bytes));
  return indexing.for_each_run(
      updates, [&](const uint8_t* from, uint8_t* to, int64_t count) { copy_bytes(to, from, count * bytes); });
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(scatter)(const Call* call, Schedule* schedule) {
  const Tensor &x = *call->inputs[0], &updates = *call->inputs[1], &y = *call->outputs[0];
  auto& [indexing, copy, copy_parts] = walk_state_of<Scattering>(call);
  copy = {x.data, y.data};
  for (int axis = 0; axis < y.rank; ++axis)
    copy.add({y.shape[axis], byte_stride(x, axis, y.rank), byte_stride(y, axis, y.rank)});
  const int64_t bytes = copy.settle(size_of(y.element), plain_copy_for);
  indexing.prepare(updates, y, params_of<AxisParams>(call).axis, call->inputs + 2, call->input_count - 2);
  schedule->run = run_scatter;
  schedule->tasks[0] = copy_parts = bytes == 0 ? 0 : task_count(bytes / 8, call->threads);
  schedule->tasks[1] = updates.count() > 0 ? 1 : 0;
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
