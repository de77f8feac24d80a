#include "formats/onnx/operators/window.h"

namespace nopal::importer {

std::vector<int> window_list(Lowering& n, const char* name, size_t count, int lowest) {
  const Integers given = n.attribute<Integers>(name).value_or(Integers());
  if (given.empty()) return std::vector<int>(count, lowest);
  if (given.size() != count) throw Error("its {} has {} entries, where {} are needed", name, given.size(), count);
  std::vector<int> list;
  for (const int64_t value : given) list.push_back(small_integer(value, name, lowest));
  return list;
}

Window read_window(Lowering& n, const std::vector<int>& kernel) {
  const size_t rank = kernel.size();
  Window window{kernel,
                window_list(n, "strides", rank, 1),
                window_list(n, "dilations", rank, 1),
                Sizes(rank),
                Sizes(rank),
                n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})};
  const std::vector<int> pads = window_list(n, "pads", 2 * rank, 0);
  if (window.auto_pad == "NOTSET") {
    window.before.assign(pads.begin(), pads.begin() + window.rank());
    window.after.assign(pads.begin() + window.rank(), pads.end());
  }
  return window;
}

Window sliding_window(Lowering& n, const Value& x, const std::vector<int>& kernel) {
  Window window = read_window(n, kernel);
  for (int axis = 0; window.auto_pad.starts_with("SAME") && axis < window.rank(); ++axis) {
    const Dim size = x.shape()[axis + 1], stride = window.stride[axis];
    window.share_padding(axis, max((size - 1) / stride * stride + window.extent(axis) - size, 0));
  }
  return window;
}

Value& take_varying_padding(Lowering& n, Value& x, Window& window, double fill) {
  if (window.has_fixed_padding()) return x;
  Value& padded = n.pad(x, joined<Dim>({{0}, window.before, {0}}), joined<Dim>({{0}, window.after, {0}}), fill);
  window.before = window.after = Sizes(window.rank());
  return padded;
}

std::vector<int> unless_all(std::vector<int> list, int usual) {
  if (std::ranges::count(list, usual) == std::ssize(list)) list.clear();
  return list;
}

std::vector<int> pads_of(const Window& window) {
  std::vector<int> pads;
  for (const Dim pad : joined({window.before, window.after})) pads.push_back(small_integer(fixed(pad), "padding", 0));
  return unless_all(pads, 0);
}

std::vector<int> kernel_of(Lowering& n, const Value& weights) {
  std::vector<int> kernel;
  for (const Dim size : sizes_of(weights, 2, weights.rank()))
    kernel.push_back(small_integer(fixed(size), "kernel size"));
  const std::optional<Integers> declared = n.attribute<Integers>("kernel_shape");
  if (declared && !std::ranges::equal(*declared, kernel)) throw Error("its kernel_shape is not that of its weights");
  return kernel;
}

Value& tap_positions(Lowering& n, const Window& window, const Sizes& places, int axis) {
  const int later_axes = window.rank() - 1 - axis;
  const Sizes kernel(window.kernel.begin(), window.kernel.end());
  const auto flattened = [&](const Sizes& sizes, int step) -> Value& {
    Value& full = n.broadcast(n.with_trailing_axes(n.range(sizes[axis], 0, step), later_axes), sizes);
    return n.reshape(full, {full.shape().count()});
  };
  Value& taps = n.with_trailing_axes(flattened(kernel, window.dilation[axis]), 1);
  return n.exact(Operation::add, taps, flattened(places, window.stride[axis]));
}

}  // namespace nopal::importer
