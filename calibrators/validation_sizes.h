// The sizes at which a bundle's validation run may be recorded.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

using SymbolValues = std::map<std::string, int64_t>;

// The best first. A model need not accept every size in its ranges: a U-Net wants multiples of its stride, and a
// decoder a mask as long as its past and its new tokens together.
std::vector<SymbolValues> validation_sizes(const Graph& graph);

}  // namespace nopal
