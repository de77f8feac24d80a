// Operators that combine or compare the elements along axes.
#include <limits>

#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

Value& running(Lowering& n, Value& x, int axis, Operation operation) {
  return n.add({schema::ScanT{.axis = axis, .operation = operation}, {&x}});
}

// An operation, and the element that it leaves others unchanged with.
struct Monoid {
  Operation operation;
  double neutral;
};

Monoid monoid_of(ReduceKind kind, ElementType element) {
  constexpr double infinity = std::numeric_limits<double>::infinity();  // as an integer, it saturates
  switch (kind) {
    case ReduceKind::max: return {Operation::max, element == ElementType::boolean ? 0 : -infinity};
    case ReduceKind::min: return {Operation::min, infinity};
    case ReduceKind::product: return {Operation::multiply, 1};
    default: return {Operation::add, 0};
  }
}

// For integers, the last of the running results.
Value& reduce_any(Lowering& n, Value& input, ReduceKind kind, const Axes& axes) {
  if (is_float(input.type.element)) return n.reduce(input, kind, axes);
  const auto [operation, neutral] = monoid_of(kind, input.type.element);
  Value* x = &input;
  Dim count = 1;
  for (const int axis : axes) {
    count = count * x->shape()[axis];
    if (x->shape()[axis].lower() <= 0) x = &n.pad(*x, axis, 1, 0, neutral);
    x = &n.slice(running(n, *x, axis, operation), axis, x->shape()[axis] - 1, 1);
  }
  return kind == ReduceKind::mean ? n.exact(Operation::divide, *x, n.cast(n.size(count), x->type.element)) : *x;
}

using Reduction = Value& (*)(Lowering&, Value&, const Axes&);

template <ReduceKind kind>
Value& plainly(Lowering& n, Value& x, const Axes& axes) {
  return reduce_any(n, x, kind, axes);
}

template <Function before, Function... after>
Value& sum_between(Lowering& n, Value& x, const Axes& axes) {
  Value* y = &n.reduce(n.apply(n.cast(x, ElementType::f32), before), ReduceKind::sum, axes);
  ((y = &n.apply(*y, after)), ...);
  return n.cast(*y, x.type.element);
}

Value& log_sum(Lowering& n, Value& x, const Axes& axes) {
  return n.apply(n.reduce(x, ReduceKind::sum, axes), Function::log);
}

Value& log_sum_exp(Lowering& n, Value& x, const Axes& axes) {
  constexpr double largest = std::numeric_limits<float>::max();  // so that infinities don't cancel
  Value& top = n.apply(n.reduce(x, ReduceKind::max, axes), Function::clamp, {-largest, largest});
  return n.apply(log_sum(n, n.chain(x, {{Function::sub, {top}}, {Function::exp}}), axes), Function::add, {top});
}

template <Reduction reduction, int axes_input_since = 18>
Value& lower_reduce(Lowering& n) {
  Value& x = n.input();
  Axes axes = resolve_axes(n.list("axes", 1, axes_input_since).value_or(Sizes()), x.rank());
  if (!n.flag("noop_with_empty_axes") && axes.empty()) axes = axes_between(0, x.rank());
  Value& y = reduction(n, x, axes);
  return n.flag("keepdims", true) ? y : n.without_axes(y, axes);
}

template <ReduceKind kind>
Value& lower_global_pool(Lowering& n) {
  return n.reduce(n.input_of_rank(0, 2), kind, axes_between(2, n.input().rank()));
}

Value& lower_global_lp_pool(Lowering& n) {
  const auto power = static_cast<double>(n.integer("p", 2));
  Value& powers = n.chain(n.input_of_rank(0, 2), {{Function::abs}, {Function::pow, {power}}});
  return n.apply(n.reduce(powers, ReduceKind::sum, axes_between(2, powers.rank())), Function::pow, {1 / power});
}

template <Operation operation>
Value& lower_cumulative(Lowering& n) {
  const int axis = resolve_axis(fixed(n.size_input(1)), n.input().rank());
  const bool reversed = n.flag("reverse");
  Value* x = reversed ? &n.reverse(n.input(), axis) : &n.input();
  if (n.flag("exclusive")) {
    x = &n.slice(n.pad(*x, axis, 1, 0, operation == Operation::add ? 0 : 1), axis, 0, x->shape()[axis]);
  }
  Value& y = running(n, *x, axis, operation);
  return reversed ? n.reverse(y, axis) : y;
}

Value& lower_log_cum_sum_exp(Lowering& n) {
  return running(n, n.input(), n.axis(0, n.input().rank()), Operation::log_add);
}

Value& top_positions(Lowering& n, Value& x, int axis, Dim count, bool smallest) {
  const int last = x.rank() - 1;
  return n.move_axis(n.add({schema::TopKT{.smallest = smallest}, {&n.move_axis(x, axis, last)}, {count}}), last, axis);
}

template <bool smallest>
Value& lower_arg_extreme(Lowering& n) {
  Value& x = n.input();
  const int axis = n.axis(0, x.rank());
  const bool last_wins = n.flag("select_last_index");
  Value* y = &top_positions(n, last_wins ? n.reverse(x, axis) : x, axis, 1, smallest);
  if (last_wins) y = &n.exact(Operation::subtract, n.size(x.shape()[axis] - 1), *y);
  return n.flag("keepdims", true) ? *y : n.without_axes(*y, {axis});
}

Value& lower_top_k(Lowering& n) {
  n.disregard({"sorted"});  // they always are
  Value& x = n.input();
  const int axis = n.axis(-1, x.rank());
  const Dim count = n.opset() < 10 ? n.required<int64_t>("k") : run_time_size(n, n.input(1), axis, x.shape()[axis]);
  Value& positions = top_positions(n, x, axis, count, !n.flag("largest", true));
  n.set_output(1, positions);
  return gather_elements(n, x, axis, positions);
}

// Before opset 13, these work on all the axes from `axis` on, as one.
template <Value& (*along)(Lowering&, Value&, int)>
Value& lower_softmax_like(Lowering& n) {
  Value& x = n.input();
  const int axis = n.axis(n.opset() < 13 ? 1 : -1, x.rank());
  if (n.opset() >= 13) return along(n, x, axis);
  Value& rows = n.reshape(x, joined<Dim>({sizes_of(x, 0, axis), {x.shape().count(axis, x.rank())}}));
  return n.reshape(along(n, rows, axis), sizes_of(x));
}

template <bool log>
Value& softmax_along(Lowering& n, Value& x, int axis) {
  return n.softmax(x, axis, log);
}

Value& hardmax_along(Lowering& n, Value& x, int axis) {
  Value& positions = n.with_trailing_axes(n.range(x.shape()[axis]), x.rank() - 1 - axis);
  return n.cast(n.exact(Operation::equal, top_positions(n, x, axis, 1, false), positions), x.type.element);
}

constexpr Operator reduction_table[] = {
    {"ArgMax", lower_arg_extreme<false>},
    {"ArgMin", lower_arg_extreme<true>},
    {"CumProd", lower_cumulative<Operation::multiply>},
    {"CumSum", lower_cumulative<Operation::add>},
    {"GlobalAveragePool", lower_global_pool<ReduceKind::mean>},
    {"GlobalLpPool", lower_global_lp_pool},
    {"GlobalMaxPool", lower_global_pool<ReduceKind::max>},
    {"Hardmax", lower_softmax_like<hardmax_along>},
    {"LogCumSumExp", lower_log_cum_sum_exp},
    {"LogSoftmax", lower_softmax_like<softmax_along<true>>},
    {"ReduceL1", lower_reduce<sum_between<Function::abs>>},
    {"ReduceL2", lower_reduce<sum_between<Function::square, Function::sqrt>>},
    {"ReduceLogSum", lower_reduce<log_sum>},
    {"ReduceLogSumExp", lower_reduce<log_sum_exp>},
    {"ReduceMax", lower_reduce<plainly<ReduceKind::max>>},
    {"ReduceMean", lower_reduce<plainly<ReduceKind::mean>>},
    {"ReduceMin", lower_reduce<plainly<ReduceKind::min>>},
    {"ReduceProd", lower_reduce<plainly<ReduceKind::product>>},
    {"ReduceSum", lower_reduce<plainly<ReduceKind::sum>, 13>},
    {"ReduceSumSquare", lower_reduce<sum_between<Function::square>>},
    {"Softmax", lower_softmax_like<softmax_along<false>>},
    {"TopK", lower_top_k},
};

}  // namespace

Family reduction_operators() { return reduction_table; }

}  // namespace nopal::importer
