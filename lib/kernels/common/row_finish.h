// The epilogue and the store of the drivers that finish their output a piece of a row at a time.
#pragma once

#include "lib/kernels/common/chain.h"
#include "lib/kernels/common/row_vectors.h"
#include "lib/kernels/transformer_params.h"

namespace nopal::kernels::NOPAL_ISA {

class RowFinish {
 public:
  void prepare(const Call* call, const RowEpilogue& epilogue) {
    const Stages& stages = epilogue.stages;
    int count = 0;
    for (int i = 0; i < stages.count; ++i) count += operand_count(stages.functions[i]);
    const Tensor* const* operands = call->inputs + call->input_count - count;
    chain_ = {stages.functions, stages.count, nullptr, operands, count, call->outputs[0]};
    chain_.lay_out(false);
    run_stages_ = epilogue.is_chained != 0 ? reinterpret_cast<RunStages>(call->routines[1]) : nullptr;
    const bool is_inline = stages.count > 0 && !is_chained();
    scale_ = is_inline && stages.functions[0] != Function::add ? operands[0] : nullptr;
    shift_ = is_inline && stages.functions[0] != Function::mul ? operands[count - 1] : nullptr;
  }

  bool is_chained() const { return run_stages_ != nullptr; }

  // Finishes (values - centre) * factor as those columns of that row. `spare` has room for them, and may be `values`.
  [[gnu::noinline]] void run(const float* values, float centre, float factor, int64_t row, Range columns,
                             float* spare) const {
    const Tensor& output = *chain_.output;
    const Coefficient scale(scale_, 1, columns), shift(shift_, -0.0F, columns);
    const auto store_to = [&](auto* results) __attribute__((always_inline)) {
      along_row(columns.count, [&](int64_t first, int64_t count) {
        const Floats x = (load_numbers(values + first, count) - centre) * factor;
        store_numbers(results + first, {math::fma(x, scale.at(first, count), shift.at(first, count))}, count);
      });
    };
    const int64_t offset = row * output.pitch() + columns.first;
    if (output.element == ElementType::u8 && !is_chained()) return store_to(data_of<uint8_t>(output) + offset);
    store_to(is_chained() ? spare : data_of<float>(output) + offset);
    if (is_chained()) run_chain({{row, 1}, columns, spare, 0});
  }

  void run_chain(const ChainBlock& block) const { run_stages_(&chain_, &block); }

 private:
  struct Coefficient {
    const float* vector;
    Floats scalar;

    NOPAL_INLINE Coefficient(const Tensor* tensor, float absent, Range columns)
        : vector(tensor != nullptr && tensor->columns() > 1 ? data_of<float>(*tensor) + columns.first : nullptr),
          scalar(splat(tensor != nullptr ? *data_of<float>(*tensor) : absent)) {}

    NOPAL_INLINE Floats at(int64_t first, int64_t count) const {
      return vector != nullptr ? load_numbers(vector + first, count) : scalar;
    }
  };

  Chain chain_;
  RunStages run_stages_;
  const Tensor *scale_, *shift_;  // either may be null
};

}  // namespace nopal::kernels::NOPAL_ISA
