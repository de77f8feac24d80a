// Weight packing: lays each bound layer's weights out as its microkernel reads them.
#pragma once

#include "lib/ir/graph.h"

namespace nopal {

void pack_weights(Graph& graph);

}  // namespace nopal
