// Calls a node's kernel as the runtime would, but with each buffer ending at a guard page.
#pragma once

#include <string_view>

#include "lib/ir/graph.h"
#include "lib/kernels/call.h"

namespace nopal {

// A copy of the code that a bundle would carry.
kernels::Routine built_routine(std::string_view name);

// The same source linked into this program, or null.
kernels::Routine linked_routine(std::string_view name);

struct CallSettings {
  kernels::Routine (*routine)(std::string_view name);
  int threads = 1;
  int row_gap = 0;  // elements between the rows of each activation, which must stay untouched
};

// The node is bound, and its inputs are constants.
Array call_directly(const Node& node, const CallSettings& settings);

}  // namespace nopal
