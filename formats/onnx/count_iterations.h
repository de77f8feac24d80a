// Exporters often spell a counted loop as `while (i < 10)`. Running the counters alone finds its length.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/ir/graph.h"

namespace nopal::importer {

// Of the loop that a marker ends, if they follow from constants alone and are few enough to find.
std::optional<int64_t> count_iterations(const Node& end);

}  // namespace nopal::importer
