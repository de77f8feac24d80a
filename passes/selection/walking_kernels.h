// Selects among the kernels that take tensors of many types: copies, indexing, and exact arithmetic.
#pragma once

#include "passes/selection/binder.h"

namespace nopal {

MaybeBinding select_walking_kernel(const Binder& binder, const Node& node);

}  // namespace nopal
