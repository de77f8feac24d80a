// A graph's state through one recording, as a session on the device keeps it. For a graph with none it does nothing.
#pragma once

#include <span>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

class Feedback {
 public:
  explicit Feedback(const Graph& graph) : graph_(graph) {}

  // All of the graph's inputs: a sample's, and then the state.
  std::vector<Array> complete(std::vector<Array> sample) const;

  // Takes the next state from all of the graph's outputs.
  void keep(std::span<const Array> outputs);

 private:
  Array zeros_for(const Value& state, std::span<const Array> sample) const;

  const Graph& graph_;
  std::vector<Array> state_;  // empty before the first run
};

}  // namespace nopal
