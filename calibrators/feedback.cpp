#include "calibrators/feedback.h"

#include <algorithm>

#include "calibrators/sample_sizes.h"
#include "lib/ir/state.h"

namespace nopal {

std::vector<Array> Feedback::complete(std::vector<Array> sample) const {
  if (state_.empty()) {
    for (const Value* state : state_inputs(graph_)) sample.push_back(zeros_for(*state, sample));
  }
  sample.insert(sample.end(), state_.begin(), state_.end());
  return sample;
}

void Feedback::keep(std::span<const Array> outputs) {
  const std::span<const Array> state = outputs.last(graph_.state_count);
  state_.assign(state.begin(), state.end());
}

Array Feedback::zeros_for(const Value& state, std::span<const Array> sample) const {
  Array zeros{.element = state.type.element};
  for (const Dim size : state.shape()) zeros.shape.push_back(size_in_sample(graph_, sample, size));
  zeros.bytes = Bytes::own(std::vector<std::byte>(zeros.count() * size_of(zeros.element)));
  return zeros;
}

}  // namespace nopal
