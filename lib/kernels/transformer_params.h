// What the compiler tells the norm, attention, rotary and matmul drivers. Like params.h, it travels with their code.
#pragma once

#include "lib/kernels/params.h"

namespace nopal::kernels {

// A float as its bits, so that the compiler can prove that a struct has no padding.
class Real {
 public:
  constexpr explicit Real(float value = 0) : bits_(__builtin_bit_cast(uint32_t, value)) {}
  constexpr float value() const { return __builtin_bit_cast(float, bits_); }

 private:
  uint32_t bits_;
};

// A driver applies a lone `mul`, `add` or `affine` itself, if its operands are f32 scalars or vectors along the row.
// Any other list is chained: it goes to `stages`, which is then the binding's second routine.
struct RowEpilogue {
  Stages stages;
  int32_t is_chained = 0;
};

struct NormParams {
  RowEpilogue epilogue;
  Real epsilon;
  int32_t rms = 0;
};

struct AttentionParams {
  RowEpilogue epilogue;
  int32_t heads = 1;
  int32_t key_heads = 1;
  Real scale;
  Real softcap;
  int32_t causal = 0;
  int32_t has_mask = 0;
  int32_t mask_replaces = 0;
};

struct RotaryParams {
  int32_t pairs = 0;
  int32_t interleaved = 0;
};

struct MatmulParams {
  RowEpilogue epilogue;
  int32_t swap_a = 0;
  int32_t swap_b = 0;
};

}  // namespace nopal::kernels
