// What the user lets the passes do, and what they did and declined to do: for convert's summary, inspect and --dump-ir.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config/config.h"
#include "lib/ir/graph.h"

namespace nopal {

struct Declined {
  std::string rule;
  std::string tensor;
  std::string reason;
  std::optional<Fusion> fusion;  // if the rule is one
};

struct PassContext {
  Config config;

  // How often each fusion fired, by its name: "conv-BN/scale", "activation", "residual".
  std::map<std::string, int> fusions;

  // What each rule declined the last time that it ran, in the graph's order.
  std::vector<Declined> declined;

  // Optional. A pass may run more than once, and is reported each time.
  std::function<void(std::string_view pass, const Graph& graph)> after_pass;
};

}  // namespace nopal
