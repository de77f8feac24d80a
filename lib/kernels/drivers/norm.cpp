// LayerNorm and RMSNorm along the last axis. The output may be the input.
#include "lib/kernels/common/row_finish.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Norm {
  RowFinish finish;
  Blocks rows;
};

// The means of several rows at once, because each row's sum is a chain that waits for itself.
template <int Rows, class Term>
NOPAL_INLINE void row_means(int64_t length, float (&means)[Rows], Term term) {
  constexpr int vectors = RowReduction::vectors;
  Floats sums[Rows][vectors] = {};
  int64_t first = 0;
  for (; first + math::reduction_lanes <= length; first += math::reduction_lanes) {
    NOPAL_UNROLL
    for (int64_t i = 0; i < int64_t{Rows} * vectors; ++i)
      sums[i / vectors][i % vectors] += term(i / vectors, first + i % vectors * lanes, lanes);
  }
  NOPAL_UNROLL
  for (int row = 0; row < Rows; ++row) {
    float partial[math::reduction_lanes];
    __builtin_memcpy(partial, sums[row], sizeof partial);
    for (int64_t i = first; i < length; ++i) partial[i - first] += term(row, i, 1)[0];
    means[row] = math::join_lanes(partial, [](float a, float b) { return a + b; }) / static_cast<float>(length);
  }
}

Status run_norm(const Call* call, const Task* task) {
  constexpr int together = lanes / 4;
  const auto& params = params_of<NormParams>(call);
  const auto& [finish, blocks] = state_of<Norm>(call);
  const Tensor& input = *call->inputs[0];
  const Range rows = blocks[task->index];
  const int64_t length = input.columns();
  for (int64_t row = rows.first; row < rows.end(); row += together) {
    const int64_t count = smaller(rows.end() - row, together);
    const float* x[together];
    for (int i = 0; i < together; ++i) x[i] = data_of<float>(input) + (row + smaller(i, count - 1)) * input.pitch();

    float means[together] = {}, variances[together];
    const auto value = [&](int64_t i, int64_t first, int64_t valid) { return load_numbers(x[i] + first, valid); };
    if (params.rms == 0) row_means(length, means, value);
    row_means(length, variances, [&](int64_t i, int64_t first, int64_t valid) {
      const Floats centred = value(i, first, valid) - means[i];
      return centred * centred;
    });
    for (int i = 0; i < count; ++i) {
      finish.run(x[i], means[i], 1 / math::sqrt(variances[i] + params.epsilon.value()), row + i, {0, length},
                 static_cast<float*>(task->scratch));
    }
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(norm)(const Call* call, Schedule* schedule) {
  const Tensor& y = *call->outputs[0];
  schedule->run = run_norm;
  if (y.count() == 0) return Status::ok;
  auto& [finish, rows] = state_of<Norm>(call);
  finish.prepare(call, params_of<NormParams>(call).epilogue);
  rows = Blocks::split(y.rows(), task_count(y.rows() * (y.columns() / lanes * 6 + 60), call->threads));
  schedule->tasks[0] = rows.count();
  schedule->scratch_bytes = finish.is_chained() ? y.columns() * sizeof(float) : 0;
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
