// Removes what no output depends on. Later passes leave nothing dead, because the graph erases as they edit it.
#include "lib/ir/set_sizes.h"
#include "passes/graph_passes.h"

namespace nopal {

void remove_dead_code(Graph& graph, PassContext& /*context*/) {
  graph.erase_unused();
  erase_unused_sizes(graph);
}

}  // namespace nopal
