// How a scaled layer turns floats into 8-bit codes at run time. The reference and the tuned kernels share it, and so
// choose the same codes. Freestanding.
#pragma once

#include "lib/primitives/float_math.h"

namespace nopal::math {

// The code that a scaled layer takes from every other before it multiplies.
inline constexpr int middle_code = 128;

// How far some numbers reach to either side of zero, in whatever order they come. A NaN reaches infinitely far, which
// leaves no finite result.
template <class V>
struct Reach {
  V below{}, above{};

  NOPAL_INLINE void include(V x) {
    below = at_least(below, -x);
    above = at_least(above, x <= splat<V>(__builtin_inff()) ? x : splat<V>(__builtin_inff()));
  }
};

// A code stands for (code - zero) * scale.
struct CodeScale {
  float scale = 1;
  float inverse = 1;
  float zero = middle_code;

  // As ONNX's DynamicQuantizeLinear has it.
  NOPAL_INLINE static CodeScale spanning(float below, float above) {
    const float scale = (below + above) / 255, inverse = inverse_of(scale);
    return {scale, inverse, inverse > 0 ? round_to_even(below * inverse) : middle_code};
  }

  NOPAL_INLINE static CodeScale symmetric(float farthest) {
    const float scale = farthest / 127;
    return {scale, inverse_of(scale), middle_code};
  }

  // Still to be rounded and saturated.
  template <class V>
  NOPAL_INLINE V code(V x) const {
    return fma(x, splat<V>(inverse), splat<V>(zero));
  }

  NOPAL_INLINE float middle_value() const { return (middle_code - zero) * scale; }

 private:
  NOPAL_INLINE static float inverse_of(float scale) { return scale > 0x1p-120F ? 1 / scale : 0; }
};

}  // namespace nopal::math
