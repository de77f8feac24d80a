// Random graphs shaped as the importer leaves them: channels-first pictures with a symbolic batch, and transposes
// around each convolution and pool, with branches, shared tensors, concats and slices.
#pragma once

#include <cstdint>

#include "lib/ir/graph.h"

namespace nopal::test {

// With `rounds`, some tensors are stored as codes. A rewrite may then change a result by a whole code.
Graph random_graph(uint32_t seed, bool rounds);

}  // namespace nopal::test
