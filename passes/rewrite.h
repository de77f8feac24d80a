// Rewrite rules, and the driver that applies them over a graph.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "lib/ir/graph.h"
#include "passes/context.h"

namespace nopal {

struct Rewrite {
  enum class Outcome : uint8_t { no_match, declined, done };

  Outcome outcome;
  const char* reason = nullptr;
};

inline constexpr Rewrite no_match{Rewrite::Outcome::no_match};
inline constexpr Rewrite done{Rewrite::Outcome::done};
constexpr Rewrite declined(const char* reason) { return {Rewrite::Outcome::declined, reason}; }

// A rule looks at one node, and leaves the graph alone unless it returns `done`. It may erase that node and earlier
// ones, but no later one, and it must make progress: it is tried again on what it leaves.
struct Rule {
  std::string_view name;
  Rewrite (*apply)(Graph& graph, Node& node);
  std::optional<Fusion> fusion;  // its switch in the config
};

// Offers each node in turn to each rule in turn, and sweeps again, a few times at most, until no rule fires.
void apply_rules(Graph& graph, std::initializer_list<Rule> rules, PassContext& context);

}  // namespace nopal
