// A negative padding cuts elements off.
#include <cstring>

#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

using schema::PadMode;

Fault infer_pad(const Inference& step) {
  const PadMode mode = step.params<schema::Pad>().mode();
  TensorType padded = step.inputs[0];
  if (mode > PadMode::MAX) return "the mode of padding is unknown";
  if (mode == PadMode::constant) {
    if (step.inputs.size() != 2 || step.inputs[1].element != padded.element || step.inputs[1].shape.count() != 1) {
      return "the fill must be one element of the input's type";
    }
  } else if (step.inputs.size() != 1 || padded.shape.count() == 0) {
    return "this mode takes one input, which must not be empty";
  }
  const int rank = padded.shape.rank();
  for (int axis = 0; axis < rank; ++axis)
    padded.shape[axis] = padded.shape[axis] + step.dims[axis] + step.dims[rank + axis];
  step.outputs[0] = padded;
  return nullptr;
}

// The position in the input that stands for one which may lie outside it, or -1 for the fill.
int64_t source_position(PadMode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  const auto wrapped = [&](int64_t period) { return (position % period + period) % period; };
  switch (mode) {
    case PadMode::edge: return position < 0 ? 0 : size - 1;
    case PadMode::wrap: return wrapped(size);
    case PadMode::reflect: return size == 1 ? 0 : size - 1 - std::abs(wrapped(2 * (size - 1)) - (size - 1));
    case PadMode::constant: break;
  }
  return -1;
}

Fault evaluate_pad(const Evaluation& step) {
  const PadMode mode = step.params<schema::Pad>().mode();
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    Index source{};
    for (int axis = 0; axis < y.rank; ++axis)
      source[axis] = source_position(mode, index[axis] - step.dims[axis], x.shape[axis]);
    const void* element = std::ranges::min(source) < 0 ? step.inputs[1]->data : shifted(x, offset_of(x, source)).data;
    std::memmove(shifted(y, offset_of(y, index)).data, element, size_of(y.element));
  });
  return nullptr;
}

}  // namespace

const Definition pad{.infer = infer_pad, .evaluate = evaluate_pad, .most_inputs = 2, .dims_for_each_axis = 2};

}  // namespace nopal::primitives
