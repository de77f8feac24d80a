// Checks all that a bundle says which doesn't depend on the sizes of a run: every offset, number, rank and type.
// A session checks the rest (shape rules, and placements inside the arena) whenever the sizes change.
#pragma once

#include "lib/runtime/sections.h"
#include "lib/runtime/status.h"

namespace nopal::runtime {

// The sections may hold any bytes, on a multiple of 8.
[[nodiscard]] Status verify(const Sections& sections);

}  // namespace nopal::runtime
