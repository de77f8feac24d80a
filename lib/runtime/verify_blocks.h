// The part of the verifier that is about blocks: their markers nest and pair up, no kernel stands in for a marker, and
// nothing reads a tensor of a block that has ended.
#pragma once

#include "lib/runtime/status.h"
#include "lib/runtime/tables.h"

namespace nopal::runtime {

// Every number in the program and the plans is already known to be in range.
[[nodiscard]] Status verify_blocks(const schema::Bundle& bundle);

}  // namespace nopal::runtime
