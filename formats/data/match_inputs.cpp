#include "formats/data/match_inputs.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "lib/primitives/elements.h"
#include "lib/support/error.h"

namespace nopal {

std::vector<std::string> slot_names(std::span<const InputSpec> inputs, std::span<const RemovedInput> removed) {
  std::vector<std::string> names = names_of(inputs);
  for (const RemovedInput& input : removed) names.push_back(input.name);
  return names;
}

std::vector<size_t> slots_in_model_order(size_t input_count, std::span<const RemovedInput> removed) {
  std::vector<size_t> slots(input_count);
  std::iota(slots.begin(), slots.end(), 0);
  for (const RemovedInput& input : removed) slots.insert(slots.begin() + input.position, slots.size());
  return slots;
}

std::vector<std::optional<size_t>> match_arrays(std::span<const ArrayLabel> arrays, std::span<const InputSpec> inputs,
                                                std::span<const RemovedInput> removed) {
  const std::vector<std::string> names = slot_names(inputs, removed);
  const auto is_too_high = [&](const ArrayLabel& array) { return array.number.value_or(0) >= inputs.size(); };
  const std::vector<size_t> numbered =
      slots_in_model_order(inputs.size(), removed.first(std::ranges::any_of(arrays, is_too_high) ? removed.size() : 0));
  std::vector<std::optional<size_t>> matches(names.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (const auto name = std::ranges::find(names, arrays[i].name); name != names.end()) {
      matches[name - names.begin()] = i;
    } else if (const size_t number = arrays[i].number.value_or(SIZE_MAX); number < numbered.size()) {
      matches[numbered[number]] = matches[numbered[number]].value_or(i);
    }
  }
  return matches;
}

std::optional<size_t> number_between(std::string_view text, std::string_view prefix, std::string_view suffix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  size_t number = 0;
  const auto [end, fault] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  return fault == std::errc() && text.substr(end - text.data()) == suffix ? std::optional(number) : std::nullopt;
}

void expect_pinned_value(const Array& array, const RemovedInput& input) {
  if (!input.value) return;
  const auto failure = [&](const std::string& found, const std::string& pinned) {
    return Error("input '{}' {}, but --input-value pins it to {}", input.name, found, pinned)
        .advise("leave that input out of the data, or convert the model with the data's value");
  };
  const int64_t count = array.count(), period = input.value->count();
  if (period == 0 ? count != 0 : count == 0 || count % period != 0) {
    throw failure("has the shape " + shape_text(array.shape), "the shape " + shape_text(input.value->shape));
  }
  const Array comparable = is_float(input.value->element) ? cast(array, input.value->element) : array;
  const Tensor found = comparable.tensor(), pinned = input.value->tensor();
  for (int64_t i = 0; i < count; ++i) {
    const double value = load_real(found, i), wanted = load_real(pinned, i % period);
    if (value != wanted) throw failure(fmt::format("holds {:.9g}", value), fmt::format("{:.9g}", wanted));
  }
}

}  // namespace nopal
