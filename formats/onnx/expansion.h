// How many nodes a model's functions expand to. A few that each call the next twice come to more than could be inlined
// in a lifetime, so they are counted first.
#pragma once

#include <cstdint>

#include "formats/onnx/model.h"

namespace nopal::importer {

inline constexpr int most_nesting = 64;
inline constexpr int64_t most_inlined_nodes = 1'000'000;

// Throws if the calls that the outputs need are beyond either limit. The time is linear in the model's size.
void check_expansion(const OnnxModel& model);

}  // namespace nopal::importer
