// Pools, channels-last like the convolutions. The global ones are reductions.
#include <limits>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/quantization.h"
#include "formats/onnx/operators/window.h"

namespace nopal::importer {
namespace {

Value& pool(Lowering& n, Value& input, schema::PoolKind kind, bool count_padding) {
  Value& x = n.channels_last(input);
  n.required<Integers>("kernel_shape");
  const Window given = sliding_window(n, x, window_list(n, "kernel_shape", x.rank() - 2, 1));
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

Value& lower_max_pool(Lowering& n) {
  n.disregard({"storage_order"});  // of the indices, which are not supported
  return pool(n, n.input_of_rank(0, 3), schema::PoolKind::max, false);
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
};

}  // namespace

Value& average_pool(Lowering& n, Value& x) {
  return pool(n, x, schema::PoolKind::average, n.flag("count_include_pad"));
}

Family pooling_operators() { return pooling_table; }

}  // namespace nopal::importer
