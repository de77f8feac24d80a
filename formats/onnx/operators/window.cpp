// Convolutions and pools. Each is transposed to channels-last and back, and the layout pass cancels the transposes.
#include <limits>

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

struct Window {
  std::vector<int> kernel, stride, dilation;
  Sizes before, after;  // the padding
  std::string_view auto_pad;

  int rank() const { return static_cast<int>(kernel.size()); }
  int64_t extent(int axis) const { return int64_t{kernel[axis] - 1} * dilation[axis] + 1; }

  void share_padding(int axis, Dim total) {
    before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }
};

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

// The window over a channels-last x, with automatic padding worked out.
Window sliding_window(Lowering& n, const Value& x, const std::vector<int>& kernel) {
  Window window = read_window(n, kernel);
  for (int axis = 0; window.auto_pad.starts_with("SAME") && axis < window.rank(); ++axis) {
    const Dim size = x.shape()[axis + 1], stride = window.stride[axis];
    window.share_padding(axis, max((size - 1) / stride * stride + window.extent(axis) - size, 0));
  }
  return window;
}

bool has_fixed_padding(const Window& window) {
  return std::ranges::all_of(joined({window.before, window.after}), &Dim::is_constant);
}

// Padding that varies with the input's size can't be a parameter, so it becomes a node of its own.
Value& take_varying_padding(Lowering& n, Value& x, Window& window, double fill) {
  if (has_fixed_padding(window)) return x;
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

Value& convolve(Lowering& n, Value& x, Value& weights, Value* bias, Window window, int groups) {
  Value& padded = take_varying_padding(n, x, window, 0);
  Computation conv{schema::ConvT{.stride = unless_all(window.stride, 1),
                                 .dilation = unless_all(window.dilation, 1),
                                 .pads = pads_of(window),
                                 .groups = groups},
                   {&padded, &weights}};
  if (bias != nullptr) conv.stages.push_back({Function::add, {bias}});
  return n.add(std::move(conv));
}

Value& lower_conv(Lowering& n) {
  return convolution(n, n.input(0), n.input(1), n.has_input(2) ? &n.input_of_rank(2, 1, 1) : nullptr);
}

// How far an output axis of a transposed convolution starts into the full result, and its size.
std::pair<Sizes, Sizes> transposed_crop(Lowering& n, const Value& x, Window window) {
  const std::vector<int> extra = window_list(n, "output_padding", window.rank(), 0);
  const Integers given = n.attribute<Integers>("output_shape").value_or(Integers());
  if (!given.empty() && given.size() != extra.size() && given.size() != extra.size() + 2) {
    throw Error("its output_shape has {} entries for {} spatial axes", given.size(), window.rank());
  }
  Sizes sizes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim size = x.shape()[axis + 1], full = (size - 1) * window.stride[axis] + window.extent(axis) + extra[axis];
    if (given.empty() && !window.auto_pad.starts_with("SAME")) {
      sizes.push_back(full - window.before[axis] - window.after[axis]);
      continue;
    }
    sizes.push_back(given.empty() ? size * window.stride[axis] : given[given.size() - window.rank() + axis]);
    window.share_padding(axis, max(full - sizes.back(), 0));
  }
  return {window.before, sizes};
}

// For each phase and tap along an axis, the position in the kernel that it uses, or the one past the end for none.
Array phase_taps(const Window& window, int axis, int64_t taps) {
  Integers positions;
  for (int64_t phase = 0; phase < window.stride[axis]; ++phase) {
    for (int64_t tap = taps - 1; tap >= 0; --tap) {
      const int64_t offset = tap * window.stride[axis] + phase;
      const bool used = offset < window.extent(axis) && offset % window.dilation[axis] == 0;
      positions.push_back(used ? offset / window.dilation[axis] : window.kernel[axis]);
    }
  }
  return Array::vector(std::move(positions));
}

// From [C, O / groups, kernel...] to [groups * phases... * O / groups, taps..., C / groups].
Value& phase_weights(Lowering& n, Value& given, const Window& window, const std::vector<int>& taps, int groups) {
  Value* weights = &given;
  const Dim inputs = given.shape()[0] / groups;
  Sizes split{groups, inputs, given.shape()[1]};
  Axes phase_axes, tap_axes;
  Dim outputs = given.shape()[1] * groups;
  for (int axis = 0; axis < window.rank(); ++axis) {
    weights =
        &n.gather(n.pad(*weights, axis + 2, 0, 1, 0), axis + 2, {&n.constant(phase_taps(window, axis, taps[axis]))});
    split.insert(split.end(), {window.stride[axis], taps[axis]});
    phase_axes.push_back(3 + 2 * axis);
    tap_axes.push_back(4 + 2 * axis);
    outputs = outputs * window.stride[axis];
  }
  return n.rearrange(*weights, split, joined<int>({{0}, phase_axes, {2}, tap_axes, {1}}),
                     joined<Dim>({{outputs}, {taps.begin(), taps.end()}, {inputs}}));
}

// From [N, spatial..., groups * phases... * O / groups] to [N, spatial * phases..., O].
Value& interleave_phases(Lowering& n, Value& y, const std::vector<int>& stride, int groups, Dim group_outputs) {
  const int rank = y.rank() - 2;
  Axes perm{0};
  Sizes result{y.shape()[0]};
  for (int axis = 0; axis < rank; ++axis) {
    perm.insert(perm.end(), {1 + axis, rank + 2 + axis});
    result.push_back(y.shape()[axis + 1] * stride[axis]);
  }
  const Sizes split =
      joined<Dim>({sizes_of(y, 0, rank + 1), {groups}, {stride.begin(), stride.end()}, {group_outputs}});
  return n.rearrange(y, split, joined<int>({perm, {rank + 1, 2 * rank + 2}}),
                     joined<Dim>({result, {group_outputs * groups}}));
}

// The outputs at each offset (phase) within a stride are an ordinary convolution of the input with some of the taps.
// So one convolution computes every phase as channels of its own, on the tuned kernels and with no inserted zeros.
Value& lower_conv_transpose(Lowering& n) {
  Value& x = n.channels_last(n.input_of_rank(0, 3));
  Value& weights = n.input_of_rank(1, x.rank(), x.rank());
  const int groups = small_integer(n.integer("group", 1), "group");
  const Window window = read_window(n, kernel_of(n, weights));
  auto [starts, sizes] = transposed_crop(n, x, window);

  Window dense;
  Dim phases = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int stride = window.stride[axis],
              taps = small_integer(divide_up(window.extent(axis), stride), "kernel's extent");
    const Dim skipped = min(starts[axis] / stride, taps - 1),
              needed = (starts[axis] + sizes[axis] + (stride - 1)) / stride;
    dense.kernel.push_back(taps);
    dense.before.push_back(taps - 1 - skipped);
    dense.after.push_back(max(needed - x.shape()[axis + 1], 0));
    starts[axis] = starts[axis] - skipped * stride;
    phases = phases * stride;
  }
  const Dim outputs = weights.shape()[1];
  Value* bias = nullptr;
  if (n.has_input(2)) {
    Value& repeated = n.broadcast(n.reshape(n.input(2), {groups, 1, outputs}), {groups, phases, outputs});
    bias = &n.reshape(repeated, {repeated.shape().count()});
  }
  Value& y = convolve(n, x, phase_weights(n, weights, window, dense.kernel, groups), bias, dense, groups);
  Value& full = interleave_phases(n, y, window.stride, groups, outputs);
  return n.channels_first(
      n.slice(full, joined<Dim>({{0}, starts, {0}}), joined<Dim>({{x.shape()[0]}, sizes, {outputs * groups}})));
}

Value& pool(Lowering& n, Value& input, schema::PoolKind kind, bool count_padding) {
  Value* x = &n.channels_last(input);
  n.required<Integers>("kernel_shape");
  Window window = sliding_window(n, *x, window_list(n, "kernel_shape", x->rank() - 2, 1));
  if (kind == schema::PoolKind::max) x = &take_varying_padding(n, *x, window, -std::numeric_limits<double>::infinity());
  if (count_padding) x = &take_varying_padding(n, *x, window, 0);
  return n.channels_first(n.add({schema::PoolT{.kind = kind,
                                               .window = window.kernel,
                                               .stride = unless_all(window.stride, 1),
                                               .dilation = unless_all(window.dilation, 1),
                                               .pads = pads_of(window),
                                               .ceil = n.flag("ceil_mode") && window.auto_pad == "NOTSET",
                                               .count_padding = count_padding},
                                 {x}}));
}

Value& lower_max_pool(Lowering& n) {
  n.disregard({"storage_order"});  // of the indices, which are not supported
  return pool(n, n.input_of_rank(0, 3), schema::PoolKind::max, false);
}

Value& lower_average_pool(Lowering& n) {
  return pool(n, n.input_of_rank(0, 3), schema::PoolKind::average, n.flag("count_include_pad"));
}

Value& lower_lp_pool(Lowering& n) {
  if (n.flag("ceil_mode")) throw Unsupported("ceil_mode is not supported");
  const auto power = static_cast<double>(n.integer("p", 2));
  Value& powers = n.chain(n.input_of_rank(0, 3), {{Function::abs}, {Function::pow, {power}}});
  Value& mean = pool(n, powers, schema::PoolKind::average, true);
  double terms = 1;
  for (const int64_t size : n.required<Integers>("kernel_shape")) terms *= static_cast<double>(size);
  return n.chain(mean, {{Function::mul, {terms}}, {Function::pow, {1 / power}}});
}

constexpr Operator window_table[] = {
    {"AveragePool", lower_average_pool}, {"Conv", lower_conv},        {"ConvTranspose", lower_conv_transpose},
    {"LpPool", lower_lp_pool},           {"MaxPool", lower_max_pool},
};

}  // namespace

Value& convolution(Lowering& n, Value& input, Value& weights, Value* bias) {
  if (input.rank() < 3 || weights.rank() != input.rank()) {
    throw Error("its input has {} axes and its weights {}, where both need the same, at least 3", input.rank(),
                weights.rank());
  }
  Value& x = n.channels_last(input);
  const Window window = sliding_window(n, x, kernel_of(n, weights));
  const int groups = small_integer(n.integer("group", 1), "group");
  return n.channels_first(convolve(n, x, n.move_weights_axis(weights, 1, weights.rank() - 1), bias, window, groups));
}

Family window_operators() { return window_table; }

}  // namespace nopal::importer
