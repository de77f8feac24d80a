// Short ways to add nodes. Where a result is plain from the inputs (a constant, or an input itself), no node is added.
#pragma once

#include <string>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

struct Builder {
  Graph& graph;
  std::string name;        // given to every value that this builder makes
  Node* before = nullptr;  // null appends

  Value& add(Computation computation) const { return graph.add(name, std::move(computation), before); }
  Value& constant(Array array) const { return graph.add_constant(name, std::move(array)); }
  Value& scalar(float value) const { return constant(Array::scalar(value)); }

  // Like add(), but gives a constant when every input is one. The inputs stay in the graph either way.
  Value& add_or_fold(Computation computation) const;

  // These fold too.
  Value& apply(Value& x, Function function, std::vector<Value*> operands = {}) const;
  Value& reshape(Value& x, const Shape& shape) const;
  Value& transpose(Value& x, const std::vector<int>& perm) const;
};

}  // namespace nopal
