// Rotary embedding.
#include "lib/kernels/common/row_vectors.h"
#include "lib/kernels/transformer_params.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// A row of cosines or sines.
struct Angles {
  const float* entries;
  bool is_by_pair;
};

void turn_halves(const float* x, Angles cosines, Angles sines, int64_t pairs, float* y) {
  along_row(pairs, [&](int64_t first, int64_t count) {
    const Floats a = load_numbers(x + first, count), b = load_numbers(x + pairs + first, count);
    const auto turn = [&](int64_t half, Floats own, Floats partner) __attribute__((always_inline)) {
      const auto of = [&](Angles row) {
        return load_numbers(row.entries + (row.is_by_pair ? 0 : half) + first, count);
      };
      store_numbers(y + half + first, {math::fma(partner, of(sines), own * of(cosines))}, count);
    };
    turn(0, a, -b);
    turn(pairs, b, a);
  });
}

void turn_neighbours(const float* x, Angles cosines, Angles sines, int64_t pairs, float* y) {
  const Floats signs = Shuffles::zip<0>(splat(-1), splat(1));
  along_row(2 * pairs, [&](int64_t first, int64_t count) {
    const auto of = [&](Angles row) __attribute__((always_inline)) {
      if (!row.is_by_pair) return load_numbers(row.entries + first, count);
      const Floats entries = load_numbers(row.entries + first / 2, smaller(pairs - first / 2, lanes));
      return Shuffles::zip<0>(entries, entries);
    };
    const Floats own = load_numbers(x + first, count);
    store_numbers(y + first, {math::fma(Shuffles::swap_neighbours(own) * signs, of(sines), own * of(cosines))}, count);
  });
}

// The row of a table that is broadcast to the output's row at that index.
Angles angles_at(const Tensor& table, const int64_t* index, int rank, int64_t pairs) {
  const float* entries = data_of<float>(table);
  for (int axis = 0; axis < rank - 1; ++axis) entries += index[axis] * table.broadcast_stride(axis, rank);
  return {entries, table.columns() == pairs};
}

Status run_rotary(const Call* call, const Task* task) {
  const auto& params = params_of<RotaryParams>(call);
  const Tensor &input = *call->inputs[0], &output = *call->outputs[0];
  const Range rows = state_of<Blocks>(call)[task->index];
  const int64_t pairs = params.pairs;
  int64_t index[max_rank];
  for (int64_t axis = output.rank - 2, rest = rows.first; axis >= 0; rest /= output.shape[axis--])
    index[axis] = rest % output.shape[axis];

  for (int64_t row = rows.first; row < rows.end(); ++row) {
    const float* x = data_of<float>(input) + row * input.pitch();
    float* y = data_of<float>(output) + row * output.pitch();
    (params.interleaved != 0 ? turn_neighbours : turn_halves)(x, angles_at(*call->inputs[1], index, output.rank, pairs),
                                                              angles_at(*call->inputs[2], index, output.rank, pairs),
                                                              pairs, y);
    along_row(output.columns() - 2 * pairs, [&](int64_t first, int64_t count) {
      store_numbers(y + 2 * pairs + first, {load_numbers(x + 2 * pairs + first, count)}, count);
    });
    for (int axis = output.rank - 2; axis >= 0 && ++index[axis] == output.shape[axis]; --axis) index[axis] = 0;
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(rotary)(const Call* call, Schedule* schedule) {
  const Tensor& y = *call->outputs[0];
  auto& rows = state_of<Blocks>(call) =
      Blocks::split(y.rows(), task_count(y.rows() * (y.columns() / lanes * 3 + 30), call->threads));
  schedule->run = run_rotary;
  schedule->tasks[0] = rows.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
