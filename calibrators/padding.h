// Which positions of a sample are only padding, so that calibration and diff can leave them out.
//
// No name or convention is assumed: a position is padding if the mask of the graph's first masked attention hides it
// from every query. The few nodes that compute that mask run for each sample, ahead of the model.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

// Of one sample.
struct Padding {
  Dim batch, tokens;
  int64_t sentences = 0;      // the batch's size in this sample
  std::vector<bool> is_real;  // by sentence and key; empty if there is no padding

  // Whether there is padding in a tensor of that shape: [batch, tokens, ..., channels] or [batch * tokens, channels].
  bool is_in(const Shape& shape) const;

  // The real positions of such a tensor, as one sentence.
  Array removed_from(const Array& array) const;
};

class PaddingFinder {
 public:
  explicit PaddingFinder(const Graph& graph);

  // The graph's inputs from which the mask is computed. Without any, no sample has padding.
  const std::vector<std::string>& mask_inputs() const { return mask_inputs_; }

  // Any thread may call it.
  Padding find(std::span<const Array> inputs) const;

 private:
  bool adopt_mask_of(const Node& attention, const Graph& graph);

  Graph mask_;  // with all of the graph's inputs, which give the symbols their values
  std::vector<std::string> mask_inputs_;
  Dim batch_, tokens_;
};

}  // namespace nopal
