// Float matmul whose second factor is computed, or is a batch. A piece of work is a block of one matrix's rows by a
// panel of its columns. The panel of the second factor is copied, by terms, and the first is read in place.
#include "lib/kernels/common/row_finish.h"
#include "lib/kernels/common/strided_product.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

constexpr int64_t panel_width = 64, rows_at_once = 48;

struct Matmul {
  RowFinish finish;
  int64_t terms;
  Blocks rows, columns, pieces;
};

const float* matrix_of(const Tensor& factor, const Tensor& output, int64_t number) {
  const float* matrix = data_of<float>(factor);
  for (int axis = output.rank - 3; axis >= 0; number /= output.shape[axis--])
    matrix += number % output.shape[axis] * factor.broadcast_stride(axis, output.rank);
  return matrix;
}

void copy_panel(const float* b, int64_t pitch, bool is_by_terms, int64_t terms, Range columns, float* panel) {
  if (is_by_terms) return widen_rows(b + columns.first, pitch, terms, columns.count, panel);
  for (int64_t first = 0; first < columns.count; first += lanes) {
    const float* rows[lanes];
    for (int lane = 0; lane < lanes; ++lane)
      rows[lane] = b + (columns.first + smaller(first + lane, columns.count - 1)) * pitch;
    rows_to_lanes(rows, terms, panel + first, round_up(columns.count, lanes));
  }
}

void multiply_piece(const Call* call, int64_t matrix, Range rows, Range columns, float* scratch) {
  const auto& params = params_of<MatmulParams>(call);
  const auto& matmul = state_of<Matmul>(call);
  const Tensor &a = *call->inputs[0], &b = *call->inputs[1], &y = *call->outputs[0];
  float* panel = scratch + rows_at_once * panel_width;
  copy_panel(matrix_of(b, y, matrix), b.pitch(), params.swap_b != 0, matmul.terms, columns, panel);

  const int64_t row_stride = params.swap_a != 0 ? 1 : a.pitch(), pitch = round_up(columns.count, lanes);
  for (int64_t row = rows.first; row < rows.end(); row += rows_at_once) {
    const Range results{matrix * matmul.rows.length + row, smaller(rows.end() - row, rows_at_once)};
    StridedProduct{.rows = results.count,
                   .columns = columns.count,
                   .terms = matmul.terms,
                   .a = matrix_of(a, y, matrix) + row * row_stride,
                   .a_row_stride = row_stride,
                   .a_term_stride = params.swap_a != 0 ? a.pitch() : 1,
                   .b = panel,
                   .b_pitch = pitch,
                   .c = scratch,
                   .c_pitch = pitch}
        .run();
    if (matmul.finish.is_chained()) {
      matmul.finish.run_chain({results, columns, scratch, pitch * int64_t{sizeof(float)}});
      continue;
    }
    for (int64_t i = 0; i < results.count; ++i)
      matmul.finish.run(scratch + i * pitch, 0, 1, results.first + i, columns, nullptr);
  }
}

Status run_matmul(const Call* call, const Task* task) {
  const auto& matmul = state_of<Matmul>(call);
  const Range pieces = matmul.pieces[task->index];
  const int64_t panels = matmul.columns.count(), blocks = matmul.rows.count();
  for (int64_t piece = pieces.first; piece < pieces.end(); ++piece) {
    multiply_piece(call, piece / panels / blocks, matmul.rows[piece / panels % blocks], matmul.columns[piece % panels],
                   static_cast<float*>(task->scratch));
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(matmul)(const Call* call, Schedule* schedule) {
  const auto& params = params_of<MatmulParams>(call);
  const Tensor &a = *call->inputs[0], &y = *call->outputs[0];
  schedule->run = run_matmul;
  if (y.count() == 0) return Status::ok;

  auto& [finish, terms, rows, columns, pieces] = state_of<Matmul>(call);
  finish.prepare(call, params.epilogue);
  terms = a.shape[a.rank - (params.swap_a != 0 ? 2 : 1)];
  columns = {y.columns(), panel_width};
  const int64_t panels = y.count(0, y.rank - 2) * columns.count(), height = y.shape[y.rank - 2];
  const int64_t tasks = task_count(y.rows() * divide_up(y.columns(), lanes) * (terms / 2 + 4), call->threads);
  // Each block of rows copies the panels again, but should stay in the cache while they pass.
  constexpr int64_t most_rows = 384;
  rows =
      Blocks::split(height, larger(divide_up(tasks, panels), divide_up(height, most_rows)), StridedProduct::tile_rows);
  pieces = Blocks::split(panels * rows.count(), tasks);
  schedule->tasks[0] = pieces.count();
  schedule->scratch_bytes =
      (rows_at_once * panel_width + terms * smaller(round_up(y.columns(), lanes), panel_width)) * sizeof(float);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
