#include "formats/onnx/count_iterations.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "formats/onnx/known_sizes.h"
#include "lib/ir/blocks.h"
#include "lib/ir/excerpt.h"
#include "lib/ir/interpret.h"
#include "lib/support/error.h"

namespace nopal::importer {
namespace {

constexpr size_t most_counter_nodes = 64;
constexpr int64_t most_counter_steps = 1 << 17;

// The part of a loop that its condition depends on.
struct Counters {
  std::set<size_t> carried;  // by their places among the loop's outputs
  std::vector<const Node*> nodes;
};

bool is_plain_step_of(const Node& node, const Node& loop) {
  return node.block() == &loop && !is_marker(node) && is_small(node.output().shape()) &&
         std::ranges::all_of(node.dims(), &Dim::is_constant);
}

std::optional<Counters> find_counters(const Node& loop, const Node& end) {
  Counters counters;
  for (std::vector<const Value*> pending{&loop.input(0), &loop.input(1), &end.input(1)}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    const Node* node = value->producer();
    if (value->is_constant() || value == &loop.output() || std::ranges::count(counters.nodes, node) > 0) continue;
    if (node == &loop) {
      const size_t place = std::ranges::find(loop.outputs(), value) - loop.outputs().begin();
      if (std::cmp_greater(place, loop.op().get<schema::Loop>().carried)) return std::nullopt;
      if (counters.carried.insert(place).second)
        pending.insert(pending.end(), {&loop.input(place + 1), &end.input(place + 1)});
    } else if (node != nullptr && is_plain_step_of(*node, loop) && counters.nodes.size() < most_counter_nodes) {
      counters.nodes.push_back(node);
      pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
    } else {
      return std::nullopt;
    }
  }
  std::ranges::sort(counters.nodes, [](const Node* a, const Node* b) { return a->precedes(*b); });
  return counters;
}

// A graph with no inputs, whose output is the count.
Graph graph_of_counters(const Counters& counters, const Node& loop, const Node& end) {
  Excerpt part;
  Graph& graph = part.graph;
  const auto inputs_of = [&](const Node& marker) {
    std::vector<Value*> inputs{&part.twin(marker.input(0)), &part.twin(marker.input(1))};
    for (const size_t place : counters.carried) inputs.push_back(&part.twin(marker.input(place + 1)));
    return inputs;
  };
  const auto carried = static_cast<int>(counters.carried.size());
  const Dim bound = most_counter_steps / (2 + std::ssize(counters.nodes));

  auto output =
      graph.add({}, {schema::LoopT{.carried = carried}, inputs_of(loop), {bound}}).producer()->outputs().begin();
  part.set_twin(loop.output(), **output);
  for (const size_t place : counters.carried) part.set_twin(loop.output(place), **++output);
  for (const Node* node : counters.nodes) part.add(*node);
  graph.add_output({}, graph.add({}, {schema::EndLoopT{.carried = carried}, inputs_of(end), {bound}}));
  return std::move(graph);
}

}  // namespace

std::optional<int64_t> count_iterations(const Node& end) {
  const Node& loop = beginning_of(end);
  const std::optional<Counters> counters = find_counters(loop, end);
  if (!counters) return std::nullopt;
  try {
    return interpret(graph_of_counters(*counters, loop, end), {}).front().values<int64_t>()[0];
  } catch (const Error&) {
    return std::nullopt;  // too many, or a step fails, as it will when the model runs
  }
}

}  // namespace nopal::importer
