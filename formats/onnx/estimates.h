// What can be said, when converting, of numbers that the model computes at run time: their bounds, and often their
// exact value as a function of the symbols, even where the model goes through floats to get it.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/onnx/emitter.h"

namespace nopal::importer {

struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};

struct Estimate {
  double lower = -HUGE_VAL;
  double upper = HUGE_VAL;
  std::optional<Fraction> exact;
  Source source;  // the earliest that is known to have this value

  std::optional<Dim> size() const {
    return exact && exact->denominator == 1 ? std::optional(exact->numerator) : std::nullopt;
  }
};

// Tensors of up to so many elements are followed element by element.
inline constexpr int64_t most_estimated_elements = 64;

// One for each element, in C order. Of a larger tensor, or one whose shape varies, one that holds for all its elements.
std::vector<Estimate> estimate_elements(const Workspace& workspace, const Value& value);

}  // namespace nopal::importer
