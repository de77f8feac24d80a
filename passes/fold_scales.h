// Simplifies the scaling that quantization spells out, so that most layers end as `affine` or `affine | add_scaled`,
// which the tuned kernels do in registers.
#pragma once

#include "lib/ir/graph.h"
#include "passes/log.h"

namespace nopal {

void fold_scales(Graph& graph, PassLog& log);

}  // namespace nopal
