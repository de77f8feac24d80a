// Which of a sample's arrays is for which input, when the model had inputs that its graph no longer has.
// A slot is a position among the graph's inputs, followed by the removed ones.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/data/input_spec.h"
#include "lib/support/removed_input.h"

namespace nopal {

std::vector<std::string> slot_names(std::span<const InputSpec> inputs, std::span<const RemovedInput> removed);

// The slot of each of the model's inputs.
std::vector<size_t> slots_in_model_order(size_t input_count, std::span<const RemovedInput> removed);

struct ArrayLabel {
  std::string name;
  std::optional<size_t> number;  // the K of arr_K or input_K.pb
};

// For each slot, the array of that name, or else of that number. Numbers count all of the model's inputs if there is
// one too high for the graph's.
std::vector<std::optional<size_t>> match_arrays(std::span<const ArrayLabel> arrays, std::span<const InputSpec> inputs,
                                                std::span<const RemovedInput> removed);

// The K of "{prefix}K{suffix}".
std::optional<size_t> number_between(std::string_view text, std::string_view prefix, std::string_view suffix);

// Throws unless the array is the input's pinned value, once or stacked, in any shape and type.
void expect_pinned_value(const Array& array, const RemovedInput& input);

}  // namespace nopal
