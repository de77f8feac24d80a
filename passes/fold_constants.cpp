// Computes now, on the reference kernels, the nodes whose inputs are all constants.
#include <unordered_set>
#include <utility>
#include <vector>

#include "lib/ir/interpret.h"
#include "lib/support/error.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

bool would_bloat(const Node& node) {
  constexpr int64_t negligible_bytes = int64_t{64} << 10;
  constexpr int64_t most_growth = 4;  // as from bytes to floats

  int64_t read = 0, written = 0;
  for (const Value* input : std::unordered_set(node.inputs().begin(), node.inputs().end())) {
    read += input->type.max_bytes();
  }
  for (const Value* output : node.outputs()) written += output->type.max_bytes();
  return written > negligible_bytes && written > most_growth * read;
}

Rewrite fold_node(Graph& graph, Node& node) {
  if (!is_foldable(node.computation())) return no_match;
  if (would_bloat(node)) return declined("the result is much larger than the constants that it is made from");

  std::vector<Array> results;
  try {
    results = fold(node.computation());
  } catch (const Error&) {
    if (node.block() == nullptr) throw;
    return declined("it fails, which is an error only if its block runs");
  }

  // The node goes with its last used output, so those are listed first.
  std::vector<std::pair<Value*, Array>> used;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!node.output(i).uses().empty()) used.emplace_back(&node.output(i), std::move(results[i]));
  }
  for (auto& [output, result] : used) succeed(graph, *output, graph.add_constant({}, std::move(result)));
  return used.empty() ? no_match : done;
}

}  // namespace

void fold_constants(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"constant folding", fold_node}}, context);
}

}  // namespace nopal
