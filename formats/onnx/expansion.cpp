#include "formats/onnx/expansion.h"

#include <unordered_map>

#include "formats/onnx/operators.h"
#include "formats/onnx/schedule.h"

namespace nopal::importer {
namespace {

class ExpansionCounter {
 public:
  explicit ExpansionCounter(const OnnxModel& model) : model_(model) {}

  int64_t add_nodes_within(int64_t count, const OnnxNode& node, int depth) {
    for (const OnnxGraph* graph : node.subgraphs()) count += size_of(*graph, depth + 1);
    const OnnxFunction* function = find_operator(node.type) == nullptr ? model_.function_called_by(node) : nullptr;
    if (function != nullptr) count += size_of(function->body, depth + 1);
    if (count > most_inlined_nodes) {
      throw Error("functions and branches expand to more than {} nodes", most_inlined_nodes);
    }
    return count;
  }

 private:
  int64_t size_of(const OnnxGraph& graph, int depth) {
    if (const auto known = sizes_.find(&graph); known != sizes_.end()) return known->second;
    if (depth > most_nesting) throw Error("functions and branches nest more than {} deep", most_nesting);
    int64_t count = 0;
    for (const OnnxNode& node : graph.nodes) count = add_nodes_within(count + 1, node, depth);
    return sizes_[&graph] = count;
  }

  const OnnxModel& model_;
  std::unordered_map<const OnnxGraph*, int64_t> sizes_;
};

}  // namespace

void check_expansion(const OnnxModel& model) {
  if (model.functions.empty()) return;
  ExpansionCounter counter(model);
  const Schedule order = schedule(model.graph);
  int64_t count = 0;
  for (const OnnxNode* node : order.nodes) count = counter.add_nodes_within(count, *node, 0);
}

}  // namespace nopal::importer
