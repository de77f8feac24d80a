// Rearrangements of the lanes of vectors of any size, for which the compiler finds the instructions.
#pragma once

#include "lib/kernels/common/base.h"

namespace nopal::kernels::NOPAL_ISA {

template <class T, T... Values>
struct Sequence {};

template <int Count>
using Indices = __make_integer_seq<Sequence, int, Count>;

// Lane i of the result is lane source(i) of a and b, laid end to end.
template <auto source, class V>
NOPAL_INLINE V shuffled(V a, V b) {
  return [&]<int... Lane>(Sequence<int, Lane...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(a, b, source(Lane)...);
  }(Indices<sizeof a / sizeof a[0]>());
}

// Of a square. Each round swaps one bit of the row's number with that bit of the lane's.
template <class V, int Count, int Bit = Count / 2>
  requires(sizeof(V) > 16)
NOPAL_INLINE void transpose_square(V (&rows)[Count]) {
  NOPAL_UNROLL
  for (int row = 0; row < Count; ++row) {
    if ((row & Bit) != 0) continue;
    const V a = rows[row], b = rows[row + Bit];
    rows[row] = shuffled<[](int lane) { return (lane & Bit) != 0 ? Count + lane - Bit : lane; }>(a, b);
    rows[row + Bit] = shuffled<[](int lane) { return (lane & Bit) != 0 ? Count + lane : lane + Bit; }>(a, b);
  }
  if constexpr (Bit > 1) transpose_square<V, Count, Bit / 2>(rows);
}

// The same by rounds of interleaving, which every instruction set has for 16 bytes.
template <class V, int Count>
  requires(sizeof(V) == 16)
NOPAL_INLINE void transpose_square(V (&rows)[Count]) {
  NOPAL_UNROLL
  for (int round = 1; round < Count; round *= 2) {
    V zipped[Count];
    NOPAL_UNROLL
    for (int64_t row = 0; row < Count / 2; ++row) {
      const V a = rows[row], b = rows[row + Count / 2];
      zipped[2 * row] = shuffled<[](int lane) { return lane / 2 + lane % 2 * Count; }>(a, b);
      zipped[2 * row + 1] = shuffled<[](int lane) { return (Count + lane) / 2 + lane % 2 * Count; }>(a, b);
    }
    NOPAL_UNROLL
    for (int row = 0; row < Count; ++row) rows[row] = zipped[row];
  }
}

}  // namespace nopal::kernels::NOPAL_ISA
