// Runs a chain of stages. A few vectors at a time stay in registers from the first stage to the store, so that choosing
// each stage's code costs little.
#pragma once

#include "lib/kernels/common/chain.h"
#include "lib/kernels/common/shuffle.h"
#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {

inline constexpr int full_batch = lanes == 16 ? 8 : 4;

// The functions of a few instructions, which are repeated for each vector of a batch. The others share one loop each.
constexpr bool is_plain(Function function) {
  return (function <= Function::hard_swish && function != Function::elu) || function == Function::square;
}

// A tensor, from a block's first element. Strides are in bytes.
struct View {
  uint8_t* data;
  int64_t row_stride;
  int64_t column_stride;
  bool holds_codes;
};

// Up to a batch of vectors, each one row below the last or just to its right.
struct Place {
  int64_t row, column;
  int64_t count;
  int64_t valid_lanes;
  bool goes_down;

  uint8_t* first_in(const View& view) const { return view.data + row * view.row_stride + column * view.column_stride; }
  int64_t step_in(const View& view) const { return goes_down ? view.row_stride : view.column_stride * lanes; }

  template <int batch>
  bool is_whole() const {
    return count == batch && valid_lanes == lanes;
  }
};

// `load_one` is given the address of each vector. Those beyond the count repeat the last.
template <int batch, class Load>
NOPAL_INLINE void fetch_with(const View& view, const Place& place, Floats (&x)[batch], Load load_one) {
  const uint8_t* address = place.first_in(view);
  const int64_t step = place.step_in(view);
  x[0] = load_one(address);
  if (step == 0) {
    NOPAL_UNROLL
    for (int i = 1; i < batch; ++i) x[i] = x[0];
    return;
  }
  NOPAL_UNROLL
  for (int i = 1; i < batch; ++i) x[i] = load_one(address += i < place.count ? step : 0);
}

template <int batch>
NOPAL_INLINE void fetch(const View& view, const Place& place, Floats (&x)[batch]) {
  if (view.column_stride == 0) {
    fetch_with(view, place, x,
               [&](const uint8_t* at) { return splat(view.holds_codes ? static_cast<float>(*at) : load<float>(at)); });
  } else if (view.holds_codes) {
    fetch_with(view, place, x, [&](const uint8_t* at) { return load_numbers(at, place.valid_lanes); });
  } else if (batch > 1 && place.is_whole<batch>()) {
    const uint8_t* first = place.first_in(view);
    NOPAL_UNROLL
    for (int i = 0; i < batch; ++i) x[i] = load<Floats>(first + i * place.step_in(view));
  } else {
    fetch_with(view, place, x,
               [&](const uint8_t* at) { return load_numbers(reinterpret_cast<const float*>(at), place.valid_lanes); });
  }
}

template <class Output, int batch>
NOPAL_INLINE void deliver(const View& view, const Place& place, const Floats (&x)[batch]) {
  uint8_t* address = place.first_in(view);
  const int64_t step = place.step_in(view);
  if (sizeof(Output) == sizeof(float) && batch > 1 && place.is_whole<batch>()) {
    NOPAL_UNROLL
    for (int i = 0; i < batch; ++i) store(address + i * step, x[i]);
    return;
  }
  NOPAL_UNROLL
  for (int i = 0; i < batch; ++i) {
    if (i < place.count) store_numbers(reinterpret_cast<Output*>(address + i * step), {x[i]}, place.valid_lanes);
  }
}

// math::with_function, with code only for the plain functions or only for the others.
template <bool Plain, class Use>
NOPAL_INLINE void with_function_if(Function function, Use use) {
  const auto offer = [&]<Function Known>() __attribute__((always_inline)) {
    if constexpr (is_plain(Known) == Plain) {
      if (function == Known) math::with_function<Floats>(Known, use);
    }
  };
  [&]<int... Number>(Sequence<int, Number...>) __attribute__((always_inline)) {
    (offer.template operator()<Function{Number}>(), ...);
  }(Indices<function_count>());
}

[[gnu::noinline]] inline void apply_in_memory(Function function, Floats* x, const Floats* a, const Floats* b,
                                              int64_t count) {
  with_function_if<false>(function, [&](auto apply) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) x[i] = apply(x[i], a[i], b[i]);
  });
}

template <int batch>
NOPAL_INLINE void apply_to_batch(Function function, Floats (&x)[batch], const Floats (&a)[batch],
                                 const Floats (&b)[batch], int64_t count) {
  const auto in_registers = [&](auto apply) __attribute__((always_inline)) {
    NOPAL_UNROLL
    for (int i = 0; i < batch; ++i) x[i] = apply(x[i], a[i], b[i]);
  };
  if constexpr (batch == 1) return math::with_function<Floats>(function, in_registers);
  if (is_plain(function)) return with_function_if<true>(function, in_registers);

  Floats spilled[3][batch];  // operands that the function lacks are not read
  NOPAL_UNROLL
  for (int i = 0; i < batch; ++i) spilled[0][i] = x[i];
  if (operand_count(function) > 0) {
    NOPAL_UNROLL
    for (int i = 0; i < batch; ++i) {
      spilled[1][i] = a[i];
      spilled[2][i] = b[i];
    }
  }
  apply_in_memory(function, spilled[0], spilled[1], spilled[2], count);
  NOPAL_UNROLL
  for (int i = 0; i < batch; ++i) x[i] = spilled[0][i];
}

// The views are the running values, each operand, then the output.
template <int batch>
[[gnu::noinline]] void run_batch(const Chain& chain, const View* views, const Place& __restrict place) {
  Floats x[batch];
  fetch(*views++, place, x);
  for (int stage = 0; stage < chain.stage_count; ++stage) {
    const Function function = chain.functions[stage];
    Floats a[batch] = {}, b[batch] = {};
    if (operand_count(function) > 0) fetch(*views++, place, a);
    if (operand_count(function) > 1) fetch(*views++, place, b);
    apply_to_batch(function, x, a, b, place.count);
  }
  if (views->holds_codes)
    deliver<uint8_t>(*views, place, x);
  else
    deliver<float>(*views, place, x);
}

// Going down lets a batch share what is the same for each channel. A few long rows are taken one by one.
template <int batch>
void run_rows(const Chain& chain, const View* views, int64_t rows, int64_t columns) {
  const int64_t whole_vectors = columns / lanes;
  const int64_t rows_down = whole_vectors < batch ? rows : rows / batch * batch;
  const auto go_down = [&](int64_t row, int64_t count, int64_t first_column) {
    for (int64_t column = first_column; column < columns; column += lanes) {
      run_batch<batch>(chain, views, {row, column, count, smaller(columns - column, lanes), true});
    }
  };
  for (int64_t row = 0; row < rows_down; row += batch) go_down(row, smaller(rows_down - row, batch), 0);
  if (rows_down == rows) return;
  for (int64_t row = rows_down; row < rows; ++row) {
    for (int64_t vector = 0; vector < whole_vectors; vector += batch) {
      run_batch<batch>(chain, views, {row, vector * lanes, smaller(whole_vectors - vector, batch), lanes, false});
    }
  }
  go_down(rows_down, rows - rows_down, whole_vectors * lanes);
}

[[gnu::noinline]] inline View view_of(const Tensor& tensor, const Chain& chain, int64_t run, int64_t row,
                                      int64_t column) {
  const Tensor& output = *chain.output;
  const auto stride = [&](int axis) {
    return axis < 0 ? 0 : tensor.broadcast_stride(axis, output.rank) * size_of(tensor.element);
  };
  View view{data_of<uint8_t>(tensor), stride(chain.row_axis), stride(chain.column_axis),
            tensor.element == ElementType::u8};
  view.data += row * view.row_stride + column * view.column_stride;
  for (int axis = chain.first_row_axis - 1; run > 0; run /= output.shape[axis--])
    view.data += run % output.shape[axis] * stride(axis);
  return view;
}

template <int batch>
NOPAL_INLINE void run_stages(const Chain& chain, const ChainBlock& block) {
  View views[2 * max_stages + 2];
  int64_t run = 0, row = block.rows.first;
  if (row >= chain.rows_in_run) {
    run = row / chain.rows_in_run;
    row %= chain.rows_in_run;
  }
  for (int64_t done = 0; done < block.rows.count; ++run, row = 0) {
    const auto view = [&](const Tensor* tensor) { return view_of(*tensor, chain, run, row, block.columns.first); };
    if (chain.input != nullptr) {
      views[0] = view(chain.input);
    } else {
      views[0] = {reinterpret_cast<uint8_t*>(block.values) + done * block.values_pitch, block.values_pitch,
                  sizeof(float), false};
    }
    for (int i = 0; i < chain.operand_count; ++i) views[1 + i] = view(chain.operands[i]);
    views[1 + chain.operand_count] = view(chain.output);

    const int64_t rows = smaller(block.rows.count - done, chain.rows_in_run - row);
    run_rows<batch>(chain, views, rows, block.columns.count);
    done += rows;
  }
}

}  // namespace nopal::kernels::NOPAL_ISA
