#include "calibrators/validation_sizes.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <variant>

#include "lib/ir/set_sizes.h"
#include "lib/ir/symbolic.h"

namespace nopal {
namespace {

constexpr size_t most_size_choices = 24;

struct InputSize {
  Symbol symbol;
  bool is_batch = true;  // it only repeats the work, so one sample is enough
  bool is_state = true;  // only state has it, so a session starts with its lower bound
};

std::map<std::string, InputSize> input_sizes(const Graph& graph) {
  std::map<std::string, InputSize> sizes;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value& input = *graph.inputs()[i];
    for (int axis = 0; axis < input.rank(); ++axis) {
      const auto layer = decompose(input.shape()[axis]);
      const auto* symbol = std::get_if<Symbol>(&layer);
      if (symbol == nullptr) continue;
      InputSize& size = sizes.try_emplace(symbol->name, InputSize{*symbol}).first->second;
      size.is_batch &= axis == 0 && input.rank() > 1;
      size.is_state &= i + graph.state_count >= graph.inputs().size();
    }
  }
  return sizes;
}

int64_t least_upper_bound(const std::map<std::string, InputSize>& sizes) {
  int64_t least = INT64_MAX;
  for (const auto& [name, size] : sizes) {
    if (!size.is_batch && !size.is_state) least = std::min(least, size.symbol.upper);
  }
  return least;
}

}  // namespace

std::vector<SymbolValues> validation_sizes(const Graph& graph) {
  SymbolValues values;
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Symbol> symbol = symbol_set_by(node))
      values[symbol->name] = symbol->upper;  // until it runs
  }
  const std::map<std::string, InputSize> sizes = input_sizes(graph);
  std::vector<SymbolValues> choices;
  const auto choose = [&](auto wish) {
    for (const auto& [name, size] : sizes)
      values[name] = std::clamp<int64_t>(size.is_state ? 0 : wish(size), size.symbol.lower, size.symbol.upper);
    if (choices.size() < most_size_choices && std::ranges::count(choices, values) == 0) choices.push_back(values);
  };
  const auto large = [](const InputSize& size) { return size.is_batch ? 1 : size.symbol.upper; };
  const int64_t common = least_upper_bound(sizes);
  const auto alike = [&](const InputSize& size) { return size.is_batch ? 1 : common; };

  choose(large);
  choose(alike);
  choose([&](const InputSize& size) { return static_cast<int64_t>(std::bit_floor<uint64_t>(large(size))); });
  choose([](const InputSize& size) { return size.symbol.upper; });
  for (const auto& least : sizes) {
    choose([&](const InputSize& size) { return &size == &least.second ? 0 : large(size); });
    choose([&](const InputSize& size) { return &size == &least.second ? 0 : alike(size); });
  }
  choose([](const InputSize&) { return 1; });
  choose([](const InputSize&) { return 0; });
  return choices;
}

}  // namespace nopal
