// Removes what no output depends on. Later passes leave nothing dead, because the graph erases as they edit it.
#include "passes/graph_passes.h"

namespace nopal {

void remove_dead_code(Graph& graph, PassLog& log) {
  const size_t before = graph.nodes().size();
  graph.erase_unused();
  const size_t removed = before - graph.nodes().size();
  if (removed > 0) log.simplifications["dead code"] += static_cast<int>(removed);
}

}  // namespace nopal
