// The sliding window of a convolution or a pool, from the node's attributes.
#pragma once

#include <string_view>
#include <vector>

#include "formats/onnx/lowering.h"

namespace nopal::importer {

struct Window {
  std::vector<int> kernel, stride, dilation;
  Sizes before, after;  // the padding
  std::string_view auto_pad;

  int rank() const { return static_cast<int>(kernel.size()); }
  int64_t extent(int axis) const { return int64_t{kernel[axis] - 1} * dilation[axis] + 1; }
  bool has_fixed_padding() const { return std::ranges::all_of(joined({before, after}), &Dim::is_constant); }

  void share_padding(int axis, Dim total) {
    before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }
};

// An attribute with `count` entries, none below `lowest`, which is also the default.
std::vector<int> window_list(Lowering& n, const char* name, size_t count, int lowest);

// Of weights in ONNX's layout.
std::vector<int> kernel_of(Lowering& n, const Value& weights);

// Automatic padding is left at 0.
Window read_window(Lowering& n, const std::vector<int>& kernel);

// Over a channels-last x, with automatic padding worked out.
Window sliding_window(Lowering& n, const Value& x, const std::vector<int>& kernel);

// Padding that varies with the input's size can't be a parameter, so it becomes a node of its own.
Value& take_varying_padding(Lowering& n, Value& x, Window& window, double fill);

// As a primitive's parameters, which are empty where they are the usual ones.
std::vector<int> unless_all(std::vector<int> list, int usual);
std::vector<int> pads_of(const Window& window);

// [taps, places]: where along one axis of the padded input each tap lies, at each place of the window.
Value& tap_positions(Lowering& n, const Window& window, const Sizes& places, int axis);

}  // namespace nopal::importer
