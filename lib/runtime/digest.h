// What validation puts into a model and takes out of each step. Both give the same bits on every CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/primitives/tensor.h"

namespace nopal::runtime {

// Fills a tensor, the model's input of that number, with values drawn evenly from lowest to highest.
void draw_input(const Tensor& tensor, uint64_t seed, size_t input, float lowest, float highest);

struct Digest {
  uint64_t hash = 0;
  float rms = 0;
  float projection = 0;  // on fixed random signs, scaled so that it is about as large as the rms
};

// Of the elements in C order, at any pitch. Among f32 values all NaNs are alike, and so are zeros and subnormals.
Digest digest_of(const Tensor& tensor);

// See Validation.tolerance in schemas/bundle.fbs.
bool agrees(const Digest& actual, const Digest& expected, float tolerance);

}  // namespace nopal::runtime
