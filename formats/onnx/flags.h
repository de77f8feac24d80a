// The parts of the flags' values that can be read only once the model is known.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ir/type.h"
#include "lib/support/array.h"

namespace nopal::importer {

// Without the spaces around them. Empty ones stay.
std::vector<std::string> split_at_commas(std::string_view text);

// The constant of --input-value: one number fills it, or there is one for each element.
Array pinned_constant(std::span<const std::string> numbers, const Type& type);

}  // namespace nopal::importer
