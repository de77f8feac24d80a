// A window that slides over the spatial axes of x[N, spatial..., C], for convolution and pooling.
#pragma once

#include "lib/primitives/definition.h"

namespace nopal::primitives {

struct Window {
  int rank = 0;
  Index size{}, stride{}, dilation{}, before{}, after{};

  // The sizes are for the caller to fill in.
  template <class Params>
  Window(const Params& params, int input_rank) : rank(input_rank - 2) {
    for (int axis = 0; axis < rank; ++axis) {
      stride[axis] = entry(params.stride(), axis, 1);
      dilation[axis] = entry(params.dilation(), axis, 1);
      before[axis] = entry(params.pads(), axis, 0);
      after[axis] = entry(params.pads(), rank + axis, 0);
    }
    const auto fits = [](List list, int count) { return length(list) == 0 || length(list) == count; };
    lists_fit_ = fits(params.stride(), rank) && fits(params.dilation(), rank) && fits(params.pads(), 2 * rank);
  }

  // Gives `output` the shape [N, places..., channels].
  Fault infer(const Shape& input, Dim channels, bool ceil, Shape& output) const;

  // Where a tap falls along a spatial axis of the input, for an index of the output.
  int64_t position(int axis, const Index& output, const Index& tap) const {
    return output[axis + 1] * stride[axis] + tap[axis] * dilation[axis] - before[axis];
  }

  // The offset of that tap's first channel in x, or `padding`.
  static constexpr int64_t padding = -1;
  int64_t offset_in(const Tensor& x, const Index& output, const Index& tap) const;

 private:
  bool lists_fit_ = false;
};

}  // namespace nopal::primitives
