// Kernel selection: binds each node to the best tuned kernel that the target can run, where there is one.
#pragma once

#include "lib/ir/graph.h"
#include "lib/targets/target.h"

namespace nopal {

void select_kernels(Graph& graph, const Target& target);

}  // namespace nopal
