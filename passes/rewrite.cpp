#include "passes/rewrite.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

namespace nopal {
namespace {

// Rules look back from a node, so one sweep does nearly everything. The limit keeps the time linear on any graph.
constexpr int most_sweeps = 8;

bool try_rules(Graph& graph, Node& node, std::initializer_list<Rule> rules, PassContext& context) {
  for (const Rule& rule : rules) {
    if (rule.fusion && !context.config.allows(*rule.fusion)) continue;
    const Rewrite rewrite = rule.apply(graph, node);
    if (rewrite.outcome == Rewrite::Outcome::done) {
      if (rule.fusion) ++context.fusions[std::string(rule.name)];
      return true;
    }
    if (rewrite.outcome == Rewrite::Outcome::declined) {
      context.declined.push_back({std::string(rule.name), node.output().name, rewrite.reason, rule.fusion});
    }
  }
  return false;
}

bool sweep(Graph& graph, std::initializer_list<Rule> rules, PassContext& context) {
  std::erase_if(context.declined, [&](const Declined& entry) {
    return std::ranges::find(rules, entry.rule, &Rule::name) != rules.end();
  });
  bool changed = false;
  auto& nodes = graph.nodes();
  for (auto next = nodes.begin(); next != nodes.end();) {
    ++next;
    // After a rewrite, the node before `next` is normally its result.
    while (next != nodes.begin() && try_rules(graph, *std::prev(next), rules, context)) changed = true;
  }
  return changed;
}

}  // namespace

void apply_rules(Graph& graph, std::initializer_list<Rule> rules, PassContext& context) {
  for (int i = 0; i < most_sweeps; ++i) {
    if (!sweep(graph, rules, context)) return;
  }
}

}  // namespace nopal
