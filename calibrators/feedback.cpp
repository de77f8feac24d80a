#include "calibrators/feedback.h"

#include <algorithm>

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

// A size that the sample doesn't give is at its lower bound.
Array Feedback::zeros_for(const Value& state, std::span<const Array> sample) const {
  Array zeros{.element = state.type.element};
  for (const Dim size : state.shape()) {
    zeros.shape.push_back(size.lower());
    for (size_t i = 0; i < sample.size(); ++i) {
      const Shape& shape = graph_.inputs()[i]->shape();
      const Dim* same = std::ranges::find(shape, size);
      if (same != shape.end()) zeros.shape.back() = sample[i].shape.at(same - shape.begin());
    }
  }
  zeros.bytes = Bytes::own(std::vector<std::byte>(zeros.count() * size_of(zeros.element)));
  return zeros;
}

}  // namespace nopal
