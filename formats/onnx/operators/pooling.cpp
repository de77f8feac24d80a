// Pools, channels-last like the convolutions. The global ones are reductions.
#include <limits>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/quantization.h"
#include "formats/onnx/operators/window.h"

namespace nopal::importer {
namespace {

// ONNX's tests count the taps of such a window that lie beyond the padding, and ONNX Runtime doesn't.
void refuse_dilated_overhang(const Window& window, const Value& x) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim travel = x.shape()[axis + 1] + window.before[axis] + window.after[axis] - window.extent(axis);
    if (window.dilation[axis] == 1 || travel / window.stride[axis] * window.stride[axis] == travel) continue;
    throw Unsupported("ONNX and ONNX Runtime disagree on count_include_pad for a dilated window that overhangs");
  }
}

Value& pool(Lowering& n, Value& input, schema::PoolKind kind, bool count_padding) {
  Value& x = n.channels_last(input);
  n.required<Integers>("kernel_shape");
  const Window given = sliding_window(n, x, window_list(n, "kernel_shape", x.rank() - 2, 1));
  if (count_padding && n.flag("ceil_mode")) refuse_dilated_overhang(given, x);
  const auto pooled = [&](Value& values, double fill) -> Value& {
    Window window = given;
    Value& padded = take_varying_padding(n, values, window, fill);
    return n.add({schema::PoolT{.kind = kind,
                                .window = window.kernel,
                                .stride = unless_all(window.stride, 1),
                                .dilation = unless_all(window.dilation, 1),
                                .pads = pads_of(window),
                                .ceil = n.flag("ceil_mode") && window.auto_pad == "NOTSET",
                                .count_padding = count_padding},
                  {&padded}});
  };
  if (kind == schema::PoolKind::max) return n.channels_first(pooled(x, -std::numeric_limits<double>::infinity()));
  Value& mean = pooled(x, 0);
  if (count_padding || given.has_fixed_padding()) return n.channels_first(mean);

  // The zeros were counted, so this divides by the share of each window that they leave.
  Value& ones = n.broadcast(n.number(1), joined<Dim>({{1}, sizes_of(x, 1, x.rank() - 1), {1}}));
  return n.channels_first(n.apply(mean, Function::div, {pooled(ones, 0)}));
}

// Where in the whole input each maximum is. It gathers [N, C, places, taps], in which the first largest tap wins.
Value& positions_of_maxima(Lowering& n, const Value& y, bool is_column_major) {
  using enum Operation;
  Value& x = n.input();
  const int rank = x.rank();
  const Window window = sliding_window(n, n.channels_last(x), window_list(n, "kernel_shape", rank - 2, 1));
  Value *offsets = &n.size(0), *reported = offsets, *is_inside = &n.number(1, ElementType::boolean);
  for (int axis = 2; axis < rank; ++axis) {
    Value& padded = n.transpose(tap_positions(n, window, sizes_of(y, 2, rank), axis - 2), {1, 0});
    Value& wanted = n.exact(subtract, padded, n.size(window.before[axis - 2]));
    Value& inside = n.exact(max, n.exact(min, wanted, n.size(x.shape()[axis] - 1)), 0);
    const auto plus = [&](Value& sum, Dim stride) {
      return &n.exact(add, sum, n.exact(multiply, inside, n.size(stride)));
    };
    is_inside = &n.exact(min, *is_inside, n.exact(equal, inside, wanted));
    offsets = plus(*offsets, x.shape().count(axis + 1, rank));
    reported = is_column_major ? plus(*reported, x.shape().count(2, axis)) : offsets;
  }
  const Dim planes = x.shape().count(0, 2), area = x.shape().count(2, rank), places = y.shape().count(2, rank);
  Value& taps = n.gather(n.reshape(n.cast(x, ElementType::f32), {planes, area}), 1, {offsets});
  Value& best = n.add({schema::TopKT{}, {&n.select(*is_inside, taps, -std::numeric_limits<double>::infinity())}, {1}});
  Value& in_plane = n.gather(*reported, 0, {&n.range(places), &n.reshape(best, {planes, places})});
  Value& plane_starts = n.with_trailing_axes(n.exact(multiply, n.range(planes), n.size(area)), 1);
  return n.reshape(n.exact(add, in_plane, plane_starts), sizes_of(y));
}

Value& lower_max_pool(Lowering& n) {
  const bool is_column_major = n.flag("storage_order");
  Value& y = pool(n, n.input_of_rank(0, 3), schema::PoolKind::max, false);
  if (n.wants(1)) n.set_output(1, positions_of_maxima(n, y, is_column_major));
  return y;
}

Value& lower_max_unpool(Lowering& n) {
  Value& x = n.input_of_rank(0, 3);
  n.required<Integers>("kernel_shape");
  const Window window = read_window(n, window_list(n, "kernel_shape", x.rank() - 2, 1));
  Sizes sizes = sizes_of(x);
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& size = sizes[axis + 2];
    size = (size - 1) * window.stride[axis] + window.extent(axis) - window.before[axis] - window.after[axis];
  }
  if (n.has_input(2)) sizes = n.any_sizes_input(2);
  Value& zeros = n.broadcast(n.number(0, x.type.element), {checked_shape(sizes).count()});
  return n.reshape(n.add({schema::ScatterT{}, {&zeros, &x, &n.input(1)}}), sizes);
}

Value& lower_average_pool(Lowering& n) { return average_pool(n, n.input_of_rank(0, 3)); }

Value& lower_lp_pool(Lowering& n) {
  if (n.flag("ceil_mode")) throw Unsupported("ceil_mode is not supported");
  const auto power = static_cast<double>(n.integer("p", 2));
  Value& powers = n.chain(n.input_of_rank(0, 3), {{Function::abs}, {Function::pow, {power}}});
  Value& mean = pool(n, powers, schema::PoolKind::average, true);
  double terms = 1;
  for (const int64_t size : n.required<Integers>("kernel_shape")) terms *= static_cast<double>(size);
  return n.chain(mean, {{Function::mul, {terms}}, {Function::pow, {1 / power}}});
}

constexpr Operator pooling_table[] = {
    {"AveragePool", lower_average_pool},
    {"LpPool", lower_lp_pool},
    {"MaxPool", lower_max_pool},
    {"MaxUnpool", lower_max_unpool},
};

}  // namespace

Value& average_pool(Lowering& n, Value& x) {
  return pool(n, x, schema::PoolKind::average, n.flag("count_include_pad"));
}

Family pooling_operators() { return pooling_table; }

}  // namespace nopal::importer
