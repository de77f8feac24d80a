// The vector operations that drivers and microkernels are written in. An instruction set's isa.h defines:
//
//   lanes, Floats, Integers, Codes   one register, as 32-bit lanes and as bytes
//   load_first, store_first          a vector's first bytes, touching no others
//   to_codes                         up to four Floats, rounded to even and saturated, as bytes in order
//   interleave                       four rows of codes, turned into one run with four codes for each column
//   Int8Products                     exact sums of products of codes and int8 weights, shaped like FloatProducts below
#pragma once

#include NOPAL_ISA_HEADER

namespace nopal::kernels::NOPAL_ISA {

inline constexpr int64_t vector_bytes = sizeof(Floats);

NOPAL_INLINE Floats splat(float value) { return math::splat<Floats>(value); }

// These take the first `count` lanes from memory, or give them to it.
NOPAL_INLINE Floats load_numbers(const float* address, int64_t count) { return load_first<Floats>(address, count * 4); }

NOPAL_INLINE Floats load_numbers(const uint8_t* address, int64_t count) {
  return math::to_float(__builtin_convertvector(load_first<Vector<uint8_t, lanes>>(address, count), Integers));
}

template <int Count>
NOPAL_INLINE void store_numbers(float* address, const Floats (&x)[Count], int64_t count) {
  NOPAL_UNROLL
  for (int64_t i = 0; i < Count - 1; ++i) store(address + i * lanes, x[i]);
  constexpr int64_t whole = int64_t{Count - 1} * lanes;
  store_first(address + whole, x[Count - 1], (count - whole) * 4);
}

template <int Count>
NOPAL_INLINE void store_numbers(uint8_t* address, const Floats (&x)[Count], int64_t count) {
  store_first(address, to_codes(x), count);
}

// Sums of products, for `lanes` output channels at once. Each step adds `depth` terms to each sum. Terms are inputs in
// the form that the instruction takes: either the same for every channel (repeat_terms) or each channel's own.
struct FloatProducts {
  using Input = float;
  using Term = float;
  using Sums = Floats;
  using Terms = Floats;
  using Weights = Floats;
  static constexpr int depth = 1;

  NOPAL_INLINE static void store_terms(Term* terms, Codes inputs) { store(terms, inputs); }
  NOPAL_INLINE static Terms load_terms(const Term* terms) { return load<Terms>(terms); }
  NOPAL_INLINE static Terms repeat_terms(const Term* terms) { return splat(*terms); }
  NOPAL_INLINE static Weights load_weights(const void* weights) { return load<Weights>(weights); }
  NOPAL_INLINE static Sums start(Integers first) { return Sums(first); }
  NOPAL_INLINE static Sums add(Sums sums, Terms terms, Weights weights) { return math::fma(terms, weights, sums); }
  NOPAL_INLINE static Floats result(Sums sums) { return sums; }
};

// A row's partial results, as math::reduction_lanes asks for them, in however many registers that takes.
struct RowReduction {
  static constexpr int vectors = math::reduction_lanes / lanes;

  // Joins next(first, count) over the row. The lanes beyond `count` are ignored.
  template <class Next, class Join>
  NOPAL_INLINE static float over(int64_t length, float neutral, Next next, Join join) {
    Floats partial[vectors];
    NOPAL_UNROLL
    for (Floats& vector : partial) vector = splat(neutral);
    Integers numbers;
    NOPAL_UNROLL
    for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
    for (int64_t first = 0; first < length;) {
      NOPAL_UNROLL
      for (Floats& vector : partial) {
        const auto count = static_cast<int32_t>(smaller(length - first, lanes));
        if (count > 0) vector = numbers < count ? join(vector, next(first, count)) : vector;
        first += lanes;
      }
    }
    float results[math::reduction_lanes];
    __builtin_memcpy(results, partial, sizeof results);
    return math::join_lanes(results, join);
  }
};

}  // namespace nopal::kernels::NOPAL_ISA
