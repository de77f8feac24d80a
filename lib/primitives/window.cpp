#include "lib/primitives/window.h"

namespace nopal::primitives {

Fault Window::infer(const Shape& input, Dim channels, bool ceil, Shape& output) const {
  if (!lists_fit_) return "strides, dilations or pads don't match the number of spatial axes";
  output = {input[0]};
  Dim taps = 1;
  for (int axis = 0; axis < rank; ++axis) {
    if (size[axis] < 1 || stride[axis] < 1 || dilation[axis] < 1) return "a window, stride or dilation is below 1";
    if (before[axis] < 0 || after[axis] < 0) return "a padding is negative";
    taps = taps * size[axis];
    if (taps.upper() > INT32_MAX) return "the window is too large";

    const Dim room = input[axis + 1] + before[axis] + after[axis] - ((size[axis] - 1) * dilation[axis] + 1);
    Dim places = (room + (ceil ? stride[axis] - 1 : 0)) / stride[axis] + 1;
    // An overhanging window must still start before the input ends.
    if (ceil) places = min(places, (input[axis + 1] + before[axis] - 1) / stride[axis] + 1);
    if (places.upper() < 1) return "the window is larger than the padded input";
    output.push_back(places);
  }
  output.push_back(channels);
  return nullptr;
}

int64_t Window::offset_in(const Tensor& x, const Index& output, const Index& tap) const {
  int64_t offset = output[0] * x.strides[0];
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t at = position(axis, output, tap);
    if (at < 0 || at >= x.shape[axis + 1]) return padding;
    offset += at * x.strides[axis + 1];
  }
  return offset;
}

}  // namespace nopal::primitives
