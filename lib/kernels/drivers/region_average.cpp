// RoiAlign's averages. A bin's channels stay in the first-level cache while its samples are added to them.
// The parameter is the number of samples along an axis of a bin, or 0 for one in each pixel.
#include "lib/kernels/common/row_vectors.h"
#include "lib/primitives/region_bins.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

NOPAL_INLINE void add_bin_sample(const float* picture, const Neighbours& row, const Neighbours& column, float* sums,
                                 int64_t channels) {
  along_row(channels, [&](int64_t first, int64_t count) __attribute__((always_inline)) {
    const auto term = [&](int i, int j) __attribute__((always_inline)) {
      return row.weights[i] * column.weights[j] *
             load_numbers(picture + row.offsets[i] + column.offsets[j] + first, count);
    };
    const Floats sample = term(0, 0) + term(0, 1) + term(1, 0) + term(1, 1);
    store_numbers(sums + first, {load_numbers(sums + first, count) + sample}, count);
  });
}

bool average_bin(const float* picture, const BinSide& down, const BinSide& across, int samples, float* y,
                 int64_t channels) {
  const float rows = down.sample_count(samples), columns = across.sample_count(samples);
  if (rows > most_bin_samples || columns > most_bin_samples) return false;
  along_row(channels, [&](int64_t first, int64_t count) { store_numbers(y + first, {splat(0)}, count); });
  const bool has_samples = rows > 0 && columns > 0;
  if (!has_samples) return true;
  for (int i = 0; i < static_cast<int>(rows); ++i) {
    const Neighbours row = down.sample(i, rows);
    for (int j = 0; j < static_cast<int>(columns); ++j)
      add_bin_sample(picture, row, across.sample(j, columns), y, channels);
  }
  along_row(channels, [&](int64_t first, int64_t count) {
    store_numbers(y + first, {load_numbers(y + first, count) / (rows * columns)}, count);
  });
  return true;
}

Status run_region_average(const Call* call, const Task* task) {
  const Tensor &x = *call->inputs[0], &regions = *call->inputs[1], &y = *call->outputs[0];
  const int64_t rows = y.shape[1], columns = y.shape[2];
  const Range bins = state_of<Blocks>(call)[task->index];
  for (int64_t bin = bins.first; bin < bins.end(); ++bin) {
    const int64_t number = bin / (rows * columns), picture = data_of<int64_t>(*call->inputs[2])[number];
    if (picture < 0 || picture >= x.shape[0] || x.shape[1] == 0 || x.shape[2] == 0) return Status::bad_data;
    const float* region = data_of<float>(regions) + number * regions.pitch();
    const BinSide down{region[1], region[3] / static_cast<float>(rows), bin / columns % rows, x.shape[1], x.strides[1]};
    const BinSide across{region[0], region[2] / static_cast<float>(columns), bin % columns, x.shape[2], x.strides[2]};
    if (!average_bin(data_of<float>(x) + picture * x.strides[0], down, across, params_of<int32_t>(call),
                     data_of<float>(y) + bin * y.pitch(), y.columns())) {
      return Status::bad_data;
    }
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(region_average)(const Call* call, Schedule* schedule) {
  const Tensor& y = *call->outputs[0];
  auto& bins = state_of<Blocks>(call) =
      Blocks::split(y.rows(), task_count(y.rows() * (y.columns() / lanes * 20 + 150), call->threads));
  schedule->run = run_region_average;
  schedule->tasks[0] = bins.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
