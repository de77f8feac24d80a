// Gather, of any type: whole runs where the indices pick such, as in an embedding, and otherwise single elements.
#include "lib/kernels/common/copy_bytes.h"
#include "lib/kernels/common/indexing.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Gathering {
  Indexing indexing;
  Blocks parts;
};

template <class Word>
void gather_words(const Indexing::Batch& __restrict batch) {
  for (int64_t i = 0; i < batch.count; ++i)
    store(batch.plain + i * batch.step, load<Word>(batch.table + batch.offsets[i]));
}

Status run_gather(const Call* call, const Task* task) {
  const auto& [indexing, parts] = walk_state_of<Gathering>(call);
  const int64_t bytes = size_of(call->outputs[0]->element);
  if (!indexing.has_runs()) {
    return indexing.for_each_batch(parts[task->index],
                                   with_word(bytes, []<class Word>(Word) { return &gather_words<Word>; }));
  }
  return indexing.for_each_run(parts[task->index], [&](uint8_t* to, const uint8_t* from, int64_t count) {
    copy_bytes(to, from, count * bytes);
  });
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(gather)(const Call* call, Schedule* schedule) {
  const Tensor& y = *call->outputs[0];
  auto& [indexing, parts] = walk_state_of<Gathering>(call);
  indexing.prepare(y, *call->inputs[0], params_of<AxisParams>(call).axis, call->inputs + 1, call->input_count - 1);
  const int64_t cycles = indexing.has_runs() ? y.count() * size_of(y.element) / 8 : y.count() * 4;
  parts = Blocks::split(y.count(), task_count(cycles, call->threads), alignment);
  schedule->run = run_gather;
  schedule->tasks[0] = parts.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
