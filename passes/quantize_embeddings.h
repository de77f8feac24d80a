// Stores large embedding tables as 8-bit codes, with a scale and a shift for each row. A lookup gathers all three.
#pragma once

#include "lib/ir/graph.h"

namespace nopal {

// After the layers are quantized, so that a table which was also a layer's weights is now only looked up.
void quantize_embeddings(Graph& graph);

}  // namespace nopal
