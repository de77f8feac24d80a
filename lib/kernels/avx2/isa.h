// AVX2 with FMA. lib/kernels/common/vector.h says what this header must define.
#pragma once

#include <immintrin.h>

#include "lib/kernels/common/unmasked.h"

namespace nopal::kernels::NOPAL_ISA {

inline constexpr int lanes = 8;
using Floats = Vector<float, lanes>;
using Integers = Vector<int32_t, lanes>;
using Codes = Vector<uint8_t, 4 * lanes>;

// Too large a float would convert to the lowest integer.
NOPAL_INLINE __m256i to_integers(Floats x) { return _mm256_cvtps_epi32(math::at_most(x, math::splat<Floats>(255))); }

// Packing and unpacking work within each 16 bytes, hence the shuffles of 4-byte words.
template <int Count>
NOPAL_INLINE auto to_codes(const Floats (&x)[Count]) {
  static_assert(Count <= 2);
  const __m256i words = _mm256_packs_epi32(to_integers(x[0]), to_integers(x[Count - 1]));
  const auto bytes = Integers(_mm256_packus_epi16(words, words));
  if constexpr (Count == 1)
    return __builtin_shufflevector(bytes, bytes, 0, 4);
  else
    return __builtin_shufflevector(bytes, bytes, 0, 4, 1, 5);
}

NOPAL_INLINE void interleave(Codes (&rows)[4]) {
  const auto spread = [](Codes row) {
    return __m256i(__builtin_shufflevector(Integers(row), Integers{}, 0, 2, 4, 6, 1, 3, 5, 7));
  };
  const __m256i a = spread(rows[0]), b = spread(rows[1]), c = spread(rows[2]), d = spread(rows[3]);
  const __m256i ab_low = _mm256_unpacklo_epi8(a, b), ab_high = _mm256_unpackhi_epi8(a, b);
  const __m256i cd_low = _mm256_unpacklo_epi8(c, d), cd_high = _mm256_unpackhi_epi8(c, d);
  rows[0] = Codes(_mm256_unpacklo_epi16(ab_low, cd_low));
  rows[1] = Codes(_mm256_unpackhi_epi16(ab_low, cd_low));
  rows[2] = Codes(_mm256_unpacklo_epi16(ab_high, cd_high));
  rows[3] = Codes(_mm256_unpackhi_epi16(ab_high, cd_high));
}

// vpmaddubsw saturates, so both factors are widened to 16 bits for vpmaddwd, which is exact. That leaves two sums for
// each channel, and so two registers for eight channels.
struct Int8Products {
  struct Halves {
    __m256i low, high;
  };
  using Input = uint8_t;
  using Term = int16_t;
  using Sums = Halves;
  using Terms = Halves;
  using Weights = Halves;
  static constexpr int depth = 4;

  NOPAL_INLINE static void store_terms(Term* terms, Codes codes) {
    store(terms, _mm256_cvtepu8_epi16(_mm256_castsi256_si128(__m256i(codes))));
    store(terms + 16, _mm256_cvtepu8_epi16(_mm256_extracti128_si256(__m256i(codes), 1)));
  }
  NOPAL_INLINE static Terms load_terms(const Term* terms) { return {load<__m256i>(terms), load<__m256i>(terms + 16)}; }
  NOPAL_INLINE static Terms repeat_terms(const Term* terms) {
    const __m256i repeated = _mm256_set1_epi64x(load<int64_t>(terms));
    return {repeated, repeated};
  }
  NOPAL_INLINE static Weights load_weights(const void* weights) {
    const auto* bytes = static_cast<const int8_t*>(weights);
    return {_mm256_cvtepi8_epi16(load<__m128i>(bytes)), _mm256_cvtepi8_epi16(load<__m128i>(bytes + 16))};
  }
  NOPAL_INLINE static Sums start(Integers first) {
    return {_mm256_cvtepu32_epi64(_mm256_castsi256_si128(__m256i(first))),
            _mm256_cvtepu32_epi64(_mm256_extracti128_si256(__m256i(first), 1))};
  }
  NOPAL_INLINE static Sums add(Sums sums, Terms terms, Weights weights) {
    return {_mm256_add_epi32(sums.low, _mm256_madd_epi16(terms.low, weights.low)),
            _mm256_add_epi32(sums.high, _mm256_madd_epi16(terms.high, weights.high))};
  }
  NOPAL_INLINE static Floats result(Sums sums) {
    const auto joined = Integers(_mm256_hadd_epi32(sums.low, sums.high));
    return math::to_float(__builtin_shufflevector(joined, joined, 0, 1, 4, 5, 2, 3, 6, 7));
  }
};

}  // namespace nopal::kernels::NOPAL_ISA
