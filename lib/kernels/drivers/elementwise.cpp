// Shares an elementwise step out among tasks. Its parameters are Stages, and its second routine is `stages`.
#include "lib/kernels/common/chain.h"
#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Elementwise {
  Chain chain;
  Blocks rows, columns;
};

Status run_elementwise(const Call* call, const Task* task) {
  const auto& [chain, rows, columns] = state_of<Elementwise>(call);
  const bool cuts_rows = rows.size < rows.length;  // or else the columns
  const ChainBlock block{.rows = rows[cuts_rows ? task->index : 0], .columns = columns[cuts_rows ? 0 : task->index]};
  reinterpret_cast<RunStages>(call->routines[1])(&chain, &block);
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(elementwise)(const Call* call, Schedule* schedule) {
  const auto& stages = params_of<Stages>(call);
  auto& [chain, rows, columns] = state_of<Elementwise>(call);
  chain = {stages.functions, stages.count, call->inputs[0], call->inputs + 1, call->input_count - 1, call->outputs[0]};
  schedule->run = run_elementwise;
  const int64_t count = chain.output->count();
  if (count == 0) return Status::ok;

  chain.lay_out(true);
  const int64_t tasks = task_count(count / lanes * (2 + stages.count), call->threads),
                row_count = count / chain.columns;
  const bool has_many_rows = row_count >= 8 * tasks;
  rows = Blocks::split(row_count, has_many_rows ? tasks : 1);
  columns = Blocks::split(chain.columns, has_many_rows ? 1 : tasks, alignment);
  schedule->tasks[0] = rows.count() * columns.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
