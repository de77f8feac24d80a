// Normalizations, as reductions and stages.
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

constexpr float usual_epsilon = 1e-5F;

// A vector, shaped to lie along axis 1 of x.
Value& along_channels(Lowering& n, Value& values, const Value& x) {
  return n.with_trailing_axes(values, x.rank() - 1 - values.rank());
}

// 1 / sqrt(mean(x^2) + epsilon)
Value& inverse_rms(Lowering& n, Value& x, const Axes& axes, float default_epsilon = usual_epsilon) {
  n.disregard({"stash_type"});
  Value& power = n.reduce(n.apply(x, Function::square), ReduceKind::mean, axes);
  return n.chain(power,
                 {{Function::add, {n.real("epsilon", default_epsilon)}}, {Function::sqrt}, {Function::div_into, {1}}});
}

struct Standardized {
  Value &result, &mean, &inverse_deviation;
};

Standardized standardize(Lowering& n, Value& x, const Axes& axes, float default_epsilon = usual_epsilon) {
  Value& mean = n.reduce(x, ReduceKind::mean, axes);
  Value& centred = n.apply(x, Function::sub, {mean});
  Value& inverse = inverse_rms(n, centred, axes, default_epsilon);
  return {n.apply(centred, Function::mul, {inverse}), mean, inverse};
}

Axes trailing_axes(Lowering& n) { return axes_between(n.axis(-1, n.input().rank()), n.input().rank()); }

Value& lower_layer_normalization(Lowering& n) {
  const auto [y, mean, inverse_deviation] = standardize(n, n.input(), trailing_axes(n));
  n.set_output(1, mean);
  n.set_output(2, inverse_deviation);
  return n.has_input(2) ? n.apply(y, Function::affine, {n.input(1), n.input(2)})
                        : n.apply(y, Function::mul, {n.input(1)});
}

Value& lower_rms_normalization(Lowering& n) {
  return n.chain(n.input(),
                 {{Function::mul, {inverse_rms(n, n.input(), trailing_axes(n))}}, {Function::mul, {n.input(1)}}});
}

// The input plus the skipped input and any bias, which is also an output.
Value& sum_with_skip(Lowering& n, size_t bias) {
  Value* sum = &n.apply(n.input_of_rank(0, 1), Function::add, {n.input(1)});
  if (n.has_input(bias)) sum = &n.apply(*sum, Function::add, {n.input(bias)});
  n.set_output(3, *sum);
  return *sum;
}

constexpr float skip_epsilon = 1e-12F;

Value& lower_skip_layer_normalization(Lowering& n) {
  Value& x = sum_with_skip(n, 4);
  return n.apply(standardize(n, x, {x.rank() - 1}, skip_epsilon).result, Function::affine,
                 {n.input(2), n.input_or(3, 0)});
}

Value& lower_skip_rms_normalization(Lowering& n) {
  Value& x = sum_with_skip(n, 3);
  return n.chain(x,
                 {{Function::mul, {inverse_rms(n, x, {x.rank() - 1}, skip_epsilon)}}, {Function::mul, {n.input(2)}}});
}

Value& scale_channels(Lowering& n, Value& x) {
  return n.apply(x, Function::affine, {along_channels(n, n.input(1), x), along_channels(n, n.input(2), x)});
}

// Training mode, which uses the input's own statistics, is how PyTorch exports weight standardization.
Value& lower_batch_normalization(Lowering& n) {
  n.disregard({"momentum", "spatial", "is_test"});
  Value& x = n.input_of_rank(0, 1);
  if (n.flag("training_mode") || (n.opset() < 14 && n.output_count() > 1)) {
    return scale_channels(n, standardize(n, x, joined<int>({{0}, axes_between(2, x.rank())})).result);
  }
  Value& scale = n.chain(
      n.input(4),
      {{Function::add, {n.real("epsilon", usual_epsilon)}}, {Function::sqrt}, {Function::div_into, {n.input(1)}}});
  Value& shift = n.chain(n.input(3), {{Function::mul, {-1}}, {Function::affine, {scale, n.input(2)}}});
  return n.apply(x, Function::affine, {along_channels(n, scale, x), along_channels(n, shift, x)});
}

Value& lower_instance_normalization(Lowering& n) {
  return scale_channels(n, standardize(n, n.input_of_rank(0, 3), axes_between(2, n.input().rank())).result);
}

// Before opset 21, the scale and the bias have an entry for each group.
Value& lower_group_normalization(Lowering& n) {
  Value& x = n.input_of_rank(0, 2);
  const int groups = small_integer(n.required<int64_t>("num_groups"), "num_groups");
  Value& grouped = n.reshape(x, {x.shape()[0], groups, x.shape()[1] / groups * x.shape().count(2, x.rank())});
  Value& y = standardize(n, grouped, {2}).result;
  if (n.input(1).shape() == Shape{groups}) return n.reshape(scale_channels(n, y), sizes_of(x));
  return scale_channels(n, n.reshape(y, sizes_of(x)));
}

Value& lower_mean_variance_normalization(Lowering& n) {
  Value& x = n.input();
  const Integers given = n.attribute<Integers>("axes").value_or(Integers{0, 2, 3});
  const Axes axes = resolve_axes({given.begin(), given.end()}, x.rank());
  Value& centred = n.apply(x, Function::sub, {n.reduce(x, ReduceKind::mean, axes)});
  Value& variance = n.reduce(n.apply(centred, Function::square), ReduceKind::mean, axes);
  return n.apply(centred, Function::div,
                 {n.chain(variance, {{Function::sqrt}, {Function::add, {n.real("epsilon", 1e-9F)}}})});
}

Value& lower_lp_normalization(Lowering& n) {
  Value& x = n.input();
  const int64_t power = n.integer("p", 2);
  if (power != 1 && power != 2) throw Error("its p is {}, where only 1 and 2 are allowed", power);
  Value& sum =
      n.reduce(n.apply(x, power == 1 ? Function::abs : Function::square), ReduceKind::sum, {n.axis(-1, x.rank())});
  Value& norm = power == 1 ? sum : n.apply(sum, Function::sqrt);
  return n.apply(x, Function::div, {n.select(n.exact(Operation::equal, norm, 0), 1, norm)});
}

// The window slides along the channels, which the pool takes for a spatial axis.
Value& lower_lrn(Lowering& n) {
  Value& x = n.input_of_rank(0, 2);
  const int size = small_integer(n.required<int64_t>("size"), "size");
  Value& squares = n.reshape(n.apply(x, Function::square), {x.shape()[0], x.shape()[1], x.shape().count(2, x.rank())});
  const schema::PoolT window{
      .kind = schema::PoolKind::average, .window = {size}, .pads = {(size - 1) / 2, size / 2}, .count_padding = true};
  return n.chain(n.reshape(n.add({window, {&squares}}), sizes_of(x)),
                 {{Function::affine, {n.real("alpha", 1e-4F), n.real("bias", 1)}},
                  {Function::pow, {-n.real("beta", 0.75F)}},
                  {Function::mul, {x}}});
}

constexpr Operator normalization_table[] = {
    {"BatchNormalization", lower_batch_normalization},
    {"GroupNormalization", lower_group_normalization},
    {"InstanceNormalization", lower_instance_normalization},
    {"LRN", lower_lrn},
    {"LayerNormalization", lower_layer_normalization},
    {"LpNormalization", lower_lp_normalization},
    {"MeanVarianceNormalization", lower_mean_variance_normalization},
    {"RMSNormalization", lower_rms_normalization},
    {"SimplifiedLayerNormalization", lower_rms_normalization},
    {"com.microsoft::SkipLayerNormalization", lower_skip_layer_normalization},
    {"com.microsoft::SkipSimplifiedLayerNormalization", lower_skip_rms_normalization},
};

}  // namespace

Family normalization_operators() { return normalization_table; }

}  // namespace nopal::importer
