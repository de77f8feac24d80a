// An arithmetic progression.
#include "lib/kernels/common/base.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

Status run_iota(const Call* call, const Task* /*task*/) {
  const uint64_t start = call->dims[1], step = *data_of<uint64_t>(*call->inputs[0]);  // unsigned, to wrap around
  auto* y = data_of<uint64_t>(*call->outputs[0]);
  for (int64_t i = 0, count = call->dims[0]; i < count; ++i) y[i] = start + i * step;
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(iota)(const Call* /*call*/, Schedule* schedule) {
  schedule->run = run_iota;
  schedule->tasks[0] = 1;
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
