#include "lib/primitives/blocks.h"

#include <algorithm>
#include <cstring>

#include "lib/primitives/elements.h"

namespace nopal {
namespace {

constexpr Fault unlike_tensors = "the tensors at the two ends of its block differ in type or shape";

// The bytes of a tensor from that axis on, or -1 if there are gaps among them.
int64_t dense_bytes(const Tensor& tensor, int axis) {
  const bool is_dense = tensor.rank - axis < 2 || tensor.pitch() == tensor.columns();
  return is_dense ? tensor.count(axis, tensor.rank) * size_of(tensor.element) : -1;
}

// A whole tensor, or its entry along the first axis. A loop moves these in every iteration, so they are cheap to make.
class Portion {
 public:
  explicit Portion(const Tensor& whole) : tensor_(whole) {}
  Portion(const Tensor& stack, int64_t index) : tensor_(stack), axis_(1), index_(index) {}

  Fault copy_to(const Portion& to) const {
    if (!exists() || !to.exists() || tensor_.element != to.tensor_.element || !std::ranges::equal(shape(), to.shape()))
      return unlike_tensors;
    const int64_t bytes = dense_bytes(tensor_, axis_);
    if (bytes < 0 || bytes != dense_bytes(to.tensor_, to.axis_)) {
      copy_elements(view(), to.view());
    } else if (bytes > 0) {
      std::memmove(to.data(), data(), bytes);
    }
    return nullptr;
  }

  void clear() const {
    const Tensor own = view();
    if (own.count() == 0) return;
    for (int64_t row = 0, size = size_of(own.element); row < own.rows(); ++row) {
      std::memset(static_cast<std::byte*>(own.data) + row * own.pitch() * size, 0, own.columns() * size);
    }
  }

 private:
  bool exists() const { return axis_ == 0 || (tensor_.rank > 0 && index_ < tensor_.shape[0]); }
  std::span<const int64_t> shape() const { return {tensor_.shape + axis_, tensor_.shape + tensor_.rank}; }
  std::byte* data() const {
    return static_cast<std::byte*>(tensor_.data) + index_ * tensor_.strides[0] * size_of(tensor_.element);
  }

  Tensor view() const {
    Tensor own{.data = data(), .element = tensor_.element, .rank = tensor_.rank - axis_};
    std::ranges::copy(shape(), own.shape);
    std::copy_n(tensor_.strides + axis_, own.rank, own.strides);
    return own;
  }

  const Tensor& tensor_;
  int axis_ = 0;
  int64_t index_ = 0;
};

Fault copy_each(std::span<const Tensor* const> from, std::span<const Tensor* const> to) {
  if (from.size() != to.size()) return unlike_tensors;
  for (size_t i = 0; i < from.size(); ++i) {
    if (const Fault fault = Portion(*from[i]).copy_to(Portion(*to[i]))) return fault;
  }
  return nullptr;
}

bool condition_holds(const Tensor& condition) { return element_at<uint8_t>(condition, 0) != 0; }

}  // namespace

bool choose_branch(const MarkerTensors& if_marker, const MarkerTensors& else_marker) {
  const bool is_first = condition_holds(*if_marker.inputs[0]);
  element_at<uint8_t>(*(is_first ? if_marker : else_marker).outputs[0], 0) = is_first ? 1 : 0;
  return is_first;
}

Fault hand_over_results(const MarkerTensors& branch, const MarkerTensors& end_if) {
  return copy_each(branch.inputs.subspan(1), end_if.outputs);
}

Fault LoopRun::start() {
  done_ = 0;
  most_ = element_at<int64_t>(*loop_.inputs[0], 0);
  condition_ = condition_holds(*loop_.inputs[1]);
  return copy_each(loop_.inputs.subspan(2, carried_), end_.outputs.subspan(1, carried_));
}

Fault LoopRun::begin_iteration() const {
  element_at<int64_t>(*loop_.outputs[0], 0) = done_;
  for (size_t i = 1 + carried_; i < loop_.outputs.size(); ++i) {
    if (const Fault fault = Portion(*loop_.inputs[i + 1], done_).copy_to(Portion(*loop_.outputs[i]))) return fault;
  }
  return copy_each(end_.outputs.subspan(1, carried_), loop_.outputs.subspan(1, carried_));
}

Fault LoopRun::end_iteration() {
  condition_ = condition_holds(*end_.inputs[1]);
  for (size_t i = 1 + carried_; i < end_.outputs.size(); ++i) {
    if (const Fault fault = Portion(*end_.inputs[i + 1]).copy_to(Portion(*end_.outputs[i], done_))) return fault;
  }
  ++done_;
  return copy_each(end_.inputs.subspan(2, carried_), end_.outputs.subspan(1, carried_));
}

void LoopRun::finish() const {
  element_at<int64_t>(*end_.outputs[0], 0) = done_;
  for (const Tensor* stack : end_.outputs.subspan(1 + carried_)) {
    if (stack->rank == 0 || stack->count() == 0) continue;
    for (int64_t index = done_; index < stack->shape[0]; ++index) Portion(*stack, index).clear();
  }
}

}  // namespace nopal
