// Rows of floats, a vector at a time: along them, and turned into columns.
#pragma once

#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {

// Calls visit(first, count). The whole vectors have a constant count, and so need no masks.
template <class Visit>
NOPAL_INLINE void along_row(int64_t length, Visit visit) {
  int64_t first = 0;
  for (; first + lanes <= length; first += lanes) [[clang::always_inline]]
    visit(first, lanes);
  if (first < length) [[clang::always_inline]]
    visit(first, length - first);
}

template <class T, T... Lane>
struct LaneShuffles {
  // a0 b0 a1 b1 ..., from the first halves or from the second.
  template <int Half>
  NOPAL_INLINE static Floats zip(Floats a, Floats b) {
    return __builtin_shufflevector(a, b, (Half * lanes / 2 + Lane / 2 + Lane % 2 * lanes)...);
  }
  NOPAL_INLINE static Floats swap_neighbours(Floats x) { return __builtin_shufflevector(x, x, (Lane ^ 1)...); }
};
using Shuffles = __make_integer_seq<LaneShuffles, int, lanes>;

// columns[i * pitch + lane] = rows[lane][i]
[[gnu::noinline]] inline void rows_to_lanes(const float* const (&rows)[lanes], int64_t length, float* columns,
                                            int64_t pitch) {
  for (int64_t first = 0; first < length; first += lanes) {
    const int64_t count = smaller(length - first, lanes);
    Floats square[lanes];
    NOPAL_UNROLL
    for (int lane = 0; lane < lanes; ++lane) square[lane] = load_numbers(rows[lane] + first, count);
    NOPAL_UNROLL
    for (int round = 1; round < lanes; round *= 2) {
      Floats zipped[lanes];
      NOPAL_UNROLL
      for (int64_t i = 0; i < lanes / 2; ++i) {
        zipped[2 * i] = Shuffles::zip<0>(square[i], square[i + lanes / 2]);
        zipped[2 * i + 1] = Shuffles::zip<1>(square[i], square[i + lanes / 2]);
      }
      NOPAL_UNROLL
      for (int i = 0; i < lanes; ++i) square[i] = zipped[i];
    }
    NOPAL_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if (i < count) store(columns + (first + i) * pitch, square[i]);
    }
  }
}

// Copies a matrix so that its rows are whole vectors, filled up with zeros.
inline void widen_rows(const float* from, int64_t from_pitch, int64_t rows, int64_t length, float* to) {
  for (int64_t row = 0; row < rows; ++row, from += from_pitch, to += round_up(length, lanes))
    along_row(length, [&](int64_t first, int64_t count) { store(to + first, load_numbers(from + first, count)); });
}

}  // namespace nopal::kernels::NOPAL_ISA
