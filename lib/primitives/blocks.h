// What markers do to their tensors, for the runtime, which itself decides where to go next.
// Nothing here trusts that the markers of a block agree, or that a tensor keeps its value.
#pragma once

#include <cstdint>
#include <span>

#include "lib/primitives/primitive.h"

namespace nopal {

struct MarkerTensors {
  std::span<const Tensor* const> inputs;
  std::span<const Tensor* const> outputs;
};

// Returns the condition, and leaves it in the output of the marker whose branch runs.
bool choose_branch(const MarkerTensors& if_marker, const MarkerTensors& else_marker);

// Gives EndIf the results that Else, or EndIf itself, has for inputs.
Fault hand_over_results(const MarkerTensors& branch, const MarkerTensors& end_if);

// A loop as it runs. Its carried tensors pass through EndLoop's outputs, so they may change places.
class LoopRun {
 public:
  LoopRun() = default;
  LoopRun(const MarkerTensors& loop, const MarkerTensors& end, size_t carried)
      : loop_(loop), end_(end), carried_(carried) {}

  // At Loop, and at EndLoop. Then begin_iteration() follows if goes_on(), and otherwise finish().
  Fault start();
  Fault end_iteration();

  bool goes_on() const { return condition_ && done_ < most_; }
  int64_t iterations_done() const { return done_; }

  Fault begin_iteration() const;
  void finish() const;

 private:
  MarkerTensors loop_, end_;
  size_t carried_ = 0;
  int64_t done_ = 0, most_ = 0;
  bool condition_ = false;
};

}  // namespace nopal
