// The meaning of a step's stages and of its store, for one element.
#pragma once

#include "lib/primitives/definition.h"

namespace nopal::primitives {

// An element of an f32 or u8 tensor.
inline float load_number(const Tensor& tensor, int64_t offset) {
  if (tensor.element == ElementType::f32) return element_at<float>(tensor, offset);
  return element_at<uint8_t>(tensor, offset);
}

// Runs the stages on the primitive's result for that index of the output, and stores what comes out.
void finish(const Evaluation& step, const Index& index, float result);

}  // namespace nopal::primitives
