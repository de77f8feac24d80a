// What the compiler tells the drivers that walk through tensors of any type and layout, as params.h does the others.
#pragma once

#include <stdint.h>

#include "lib/kernels/params.h"

namespace nopal::kernels {

// These drivers keep a stride for each axis and tensor. `copy` takes state_bytes for each of its inputs instead.
inline constexpr uint32_t walk_state_bytes = 1280;

// Index tensors, in one gather or scatter.
inline constexpr int most_indices = 6;

// Rows up to this long go to `softmax_short`.
inline constexpr int longest_short_row = 64;

// The first of schema::Operation, which freestanding code can't include, and with the same numbers.
// clang-format off
enum class ExactOperation : int32_t {
  replace, add, subtract, multiply, divide, modulo, remainder, min, max, equal, less, less_equal,
  power, bit_and, bit_or, bit_xor
};
// clang-format on

// For arithmetic, scan, gather, scatter and resize. Each reads what it needs.
struct AxisParams {
  int32_t axis = 0;
  ExactOperation operation = ExactOperation::replace;
};

struct PadParams {
  enum Mode : int32_t { constant, edge, reflect, wrap };  // as schema::PadMode
  Mode mode = constant;
};

struct TopKParams {
  int32_t smallest = 0;
};

}  // namespace nopal::kernels
