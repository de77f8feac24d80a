// The graph's invariants, checked after every pass.
#pragma once

#include "lib/ir/graph.h"

namespace nopal {

// Values are defined before their uses and list those uses, types follow the shape rules, blocks nest, and quantization
// and packing fit their tensors. Throws an Error that names the value.
void verify(const Graph& graph);

}  // namespace nopal
