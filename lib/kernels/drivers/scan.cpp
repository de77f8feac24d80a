// Running sums and products of f32, i32 and i64. The terms are taken in order, so there is nothing for vectors to do
// along the axis itself.
#include "lib/kernels/common/walk.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// The walk is over the other axes, of the output and the input.
struct Scanning {
  Walk<2> walk;
  Blocks parts;
};

template <class T, bool Multiplies>
Status run_scan(const Call* call, const Task* task) {
  using Offsets = Walk<2>::Offsets;
  const auto& scanning = walk_state_of<Scanning>(call);
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const int axis = params_of<AxisParams>(call).axis;
  const Offsets along{byte_stride(y, axis, y.rank), byte_stride(x, axis, y.rank)}, across = scanning.walk.steps();
  const uint8_t* from = data_of<uint8_t>(x);
  auto* to = data_of<uint8_t>(y);
  return scanning.walk.for_each_run(scanning.parts[task->index], [&](const Offsets& first, int64_t count) {
    for (Offsets start = first; count > 0; --count, start += across) {
      T total = load<T>(from + start[1]);
      store(to + start[0], total);
      for (int64_t i = 1, length = y.shape[axis]; i < length; ++i) {
        const T term = load<T>(from + start[1] + i * along[1]);
        total = Multiplies ? total * term : total + term;
        store(to + start[0] + i * along[0], total);
      }
    }
    return true;
  });
}

// Integers are taken unsigned, so that they wrap around.
template <bool Multiplies>
Run scan_function(ElementType element) {
  if (element == ElementType::f32) return run_scan<float, Multiplies>;
  return element == ElementType::i32 ? run_scan<uint32_t, Multiplies> : run_scan<uint64_t, Multiplies>;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(scan)(const Call* call, Schedule* schedule) {
  const auto [scanned, operation] = params_of<AxisParams>(call);
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  auto& [walk, parts] = walk_state_of<Scanning>(call) = {};
  schedule->run = operation == ExactOperation::add ? scan_function<false>(y.element) : scan_function<true>(y.element);
  if (y.count() == 0) return Status::ok;
  for (int axis = y.rank - 1; axis >= 0; --axis) {
    if (axis != scanned)
      walk.add_outer(y.shape[axis], Walk<2>::Offsets{byte_stride(y, axis, y.rank), byte_stride(x, axis, y.rank)});
  }
  parts = Blocks::split(y.count() / y.shape[scanned], task_count(y.count() * 4, call->threads));
  schedule->tasks[0] = parts.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
