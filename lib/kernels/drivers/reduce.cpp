// Reductions along the last axis, or over a run of the others, as in global pooling.
#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

struct Reduce {
  Blocks rows, columns;  // of the output
  int64_t length;        // elements that are joined into one
  int64_t rows_between;  // the input's rows from one of those to the next
};

struct Sum {
  static constexpr float neutral = 0;
  template <class V>
  NOPAL_INLINE V operator()(V total, V next) const {
    return total + next;
  }
};

struct Maximum {
  static constexpr float neutral = -__builtin_inff();
  template <class V>
  NOPAL_INLINE V operator()(V total, V next) const {
    return math::at_least(total, next);
  }
};

struct Minimum {
  static constexpr float neutral = __builtin_inff();
  template <class V>
  NOPAL_INLINE V operator()(V total, V next) const {
    return math::at_most(total, next);
  }
};

struct RunningProduct {
  static constexpr float neutral = 1;
  template <class V>
  NOPAL_INLINE V operator()(V total, V next) const {
    return total * next;
  }
};

// Each column's terms must be joined in order, so several vectors of columns go at once to hide the latency.
template <int Vectors, class Join, class T>
NOPAL_INLINE void reduce_columns(const T* input, int64_t step, int64_t length, float divisor, float* output,
                                 int64_t columns) {
  Floats totals[Vectors];
  NOPAL_UNROLL
  for (Floats& total : totals) total = splat(Join::neutral);
  for (int64_t i = 0; i < length; ++i) {
    NOPAL_UNROLL
    for (int64_t v = 0; v < Vectors; ++v)
      totals[v] = Join()(totals[v], load_numbers(input + i * step + v * lanes, Vectors > 1 ? lanes : columns));
  }
  NOPAL_UNROLL
  for (Floats& total : totals) total /= divisor;
  store_numbers(output, totals, columns);
}

template <class Join, class T>
Status run_reduce(const Call* call, const Task* task) {
  constexpr int64_t wide = int64_t{4} * lanes;
  const auto& params = params_of<ReduceParams>(call);
  const auto& [row_blocks, column_blocks, length, rows_between] = state_of<Reduce>(call);
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const Range rows = row_blocks[task->index / column_blocks.count()],
              columns = column_blocks[task->index % column_blocks.count()];
  const float divisor = params.kind == ReduceParams::mean ? static_cast<float>(length) : 1;

  for (int64_t row = rows.first; row < rows.end(); ++row) {
    float* output = data_of<float>(y) + row * y.pitch();
    if (params.last_axis == x.rank - 1) {
      const T* input = data_of<T>(x) + row * x.pitch();
      const auto next = [&](int64_t first, int64_t count) { return load_numbers(input + first, count); };
      *output = RowReduction::over(length, Join::neutral, next, Join()) / divisor;
      continue;
    }
    const T* input = data_of<T>(x) + (row / rows_between * length * rows_between + row % rows_between) * x.pitch();
    const int64_t step = rows_between * x.pitch();
    int64_t column = columns.first;
    for (; column + wide <= columns.end(); column += wide)
      reduce_columns<4, Join>(input + column, step, length, divisor, output + column, wide);
    for (; column < columns.end(); column += lanes) {
      reduce_columns<1, Join>(input + column, step, length, divisor, output + column,
                              smaller(columns.end() - column, lanes));
    }
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(reduce)(const Call* call, Schedule* schedule) {
  const auto& params = params_of<ReduceParams>(call);
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const bool has_codes = x.element == ElementType::u8;
  if (params.kind == ReduceParams::max)
    schedule->run = has_codes ? run_reduce<Maximum, uint8_t> : run_reduce<Maximum, float>;
  else if (params.kind == ReduceParams::min || params.kind == ReduceParams::product)
    schedule->run = params.kind == ReduceParams::min ? run_reduce<Minimum, float> : run_reduce<RunningProduct, float>;
  else
    schedule->run = has_codes ? run_reduce<Sum, uint8_t> : run_reduce<Sum, float>;

  const int64_t tasks = task_count(x.count() / lanes, call->threads);
  auto& reduce = state_of<Reduce>(call);
  reduce = {.rows = Blocks::split(y.rows(), tasks),
            .columns = Blocks::split(y.columns(), divide_up(tasks, larger(y.rows(), 1)), alignment),
            .length = x.count(params.first_axis, params.last_axis + 1),
            .rows_between = x.count(params.last_axis + 1, x.rank - 1)};
  schedule->tasks[0] = reduce.rows.count() * reduce.columns.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
