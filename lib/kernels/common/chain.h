// The call to the shared routine that runs a list of stages over a block of a step's output.
#pragma once

#include "lib/kernels/common/base.h"

namespace nopal::kernels::NOPAL_ISA {

// The output as a matrix, whose columns are its last axis or, where every tensor allows, several of its last axes.
// Within a run of rows, every operand moves by a fixed stride.
struct Chain {
  const Function* functions;
  int stage_count;
  const Tensor* input;  // null when the caller brings the running values
  const Tensor* const* operands;
  int operand_count;
  const Tensor* output;

  int first_row_axis;  // of those that a run of rows spans
  int row_axis;        // one of them that is longer than 1, or -1
  int column_axis;     // likewise
  int64_t rows_in_run;
  int64_t columns;

  void lay_out(bool widens_columns) {
    const int rank = output->rank;
    int first_column_axis = rank - 1;
    column_axis = rank - 1;
    if (widens_columns && output->columns() > 1) first_column_axis = merge_axes(rank, column_axis);
    first_row_axis = merge_axes(first_column_axis, row_axis);
    rows_in_run = output->count(first_row_axis, first_column_axis);
    columns = rank > 0 ? output->count(first_column_axis, rank) : 1;
  }

 private:
  // Takes in axes below `end` while every tensor's strides continue from the innermost one. Returns the first taken.
  int merge_axes(int end, int& innermost) const {
    innermost = -1;
    int64_t span = 1;
    for (; end > 0; span *= output->shape[--end]) {
      if (output->shape[end - 1] == 1) continue;
      if (innermost < 0) innermost = end - 1;
      const auto continues = [&](const Tensor* tensor) {
        return tensor == nullptr || tensor->broadcast_stride(end - 1, output->rank) ==
                                        span * tensor->broadcast_stride(innermost, output->rank);
      };
      bool all_continue = continues(input) && continues(output);
      for (int i = 0; i < operand_count; ++i) all_continue = all_continue && continues(operands[i]);
      if (!all_continue) break;
    }
    return static_cast<int>(larger(end, 0));
  }
};

struct ChainBlock {
  Range rows;
  Range columns;
  float* values;         // the block's running values, unless the chain has an input
  int64_t values_pitch;  // in bytes
};

using RunStages = void (*)(const Chain* chain, const ChainBlock* block);

}  // namespace nopal::kernels::NOPAL_ISA
