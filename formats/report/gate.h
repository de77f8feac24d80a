// --max-drop: whether a bundle is accurate enough.
#pragma once

#include <cstdint>

#include "formats/report/comparison.h"

namespace nopal {

struct Gate {
  enum class Measure : uint8_t { top1, agreement };

  Measure measure = Measure::top1;
  double drop = 0;  // in points: from the float model's top-1, or from full agreement
  double max_drop = 0;
  bool outputs_finite = true;

  bool passed() const { return outputs_finite && drop <= max_drop; }
};

// On top-1 where there were labels, and otherwise on agreement. Throws if the model gives no class scores.
Gate judge(const Comparison& comparison, double max_drop);

}  // namespace nopal
