// Functions of one float tensor: activations, and the rest of the mathematical library.
#include <limits>

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {
namespace activations {  // so that a unity build keeps these short names to this file

using enum Function;

template <Function function>
Value& lower_function(Lowering& n) {
  return n.apply(n.input(), function);
}

Value& lower_relu(Lowering& n) {
  return is_float(n.input().type.element) ? n.apply(n.input(), max, {0}) : n.exact(Operation::max, n.input(), 0);
}

Value& lower_leaky_relu(Lowering& n) { return n.apply(n.input(), leaky_relu, {n.real("alpha", 0.01F)}); }

Value& lower_prelu(Lowering& n) {
  if (n.opset() < 7) throw Unsupported("it broadcasts in another way before opset 7, which is not supported");
  return n.apply(n.input(), leaky_relu, {n.input(1)});
}

Value& lower_thresholded_relu(Lowering& n) {
  return n.select(n.exact(Operation::less, n.real("alpha", 1), n.input()), n.input(), 0);
}

Value& lower_clip(Lowering& n) {
  Value& x = n.input();
  constexpr float infinity = std::numeric_limits<float>::infinity();  // as an integer, it saturates
  const Operand lowest = n.opset() < 11 ? n.real("min", -infinity) : n.input_or(1, -infinity);
  const Operand highest = n.opset() < 11 ? n.real("max", infinity) : n.input_or(2, infinity);
  if (is_float(x.type.element)) return n.apply(x, clamp, {lowest, highest});
  Value& raised = n.has_input(1) ? n.exact(Operation::max, x, lowest) : x;
  return n.has_input(2) ? n.exact(Operation::min, raised, highest) : raised;
}

Value& lower_elu(Lowering& n) { return n.apply(n.input(), elu, {n.real("alpha", 1)}); }

Value& lower_selu(Lowering& n) {
  return n.chain(n.input(), {{elu, {n.real("alpha", 1.67326319F)}}, {mul, {n.real("gamma", 1.05070102F)}}});
}

Value& lower_celu(Lowering& n) {
  const float alpha = n.real("alpha", 1);
  if (alpha <= 0) throw Unsupported("an alpha that is not positive is not supported");
  return n.chain(n.input(), {{div, {alpha}}, {elu, {1}}, {mul, {alpha}}});
}

Value& lower_hard_sigmoid(Lowering& n) {
  return n.chain(n.input(), {{affine, {n.real("alpha", 0.2F), n.real("beta", 0.5F)}}, {clamp, {0, 1}}});
}

Value& swish(Lowering& n, float alpha) {
  return alpha == 1 ? n.apply(n.input(), silu)
                    : n.apply(n.input(), mul, {n.chain(n.input(), {{mul, {alpha}}, {sigmoid}})});
}

Value& lower_swish(Lowering& n) { return swish(n, n.real("alpha", 1)); }

Value& lower_quick_gelu(Lowering& n) { return swish(n, n.real("alpha", 1.702F)); }

Value& lower_gelu(Lowering& n) {
  return n.apply(n.input(), n.choice("approximate", {"none", "tanh"}) == "none" ? gelu : gelu_tanh);
}

Value& lower_bias_gelu(Lowering& n) { return n.chain(n.input(), {{add, {n.input(1)}}, {gelu}}); }

Value& lower_fast_gelu(Lowering& n) {
  return n.apply(n.has_input(1) ? n.apply(n.input(), add, {n.input(1)}) : n.input(), gelu_tanh);
}

template <Value& (*gate)(Lowering&)>
Value& lower_gated(Lowering& n) {
  return n.apply(gate(n), mul, {n.input(1)});
}

// max(x, 0) + log(1 + exp(-|x|)), which can't overflow.
Value& lower_softplus(Lowering& n) {
  return n.chain(n.input(), {{abs}, {mul, {-1}}, {exp}, {log1p}, {add, {n.apply(n.input(), max, {0})}}});
}

Value& lower_mish(Lowering& n) { return n.chain(lower_softplus(n), {{tanh}, {mul, {n.input()}}}); }

Value& lower_softsign(Lowering& n) { return n.chain(n.input(), {{abs}, {add, {1}}, {div_into, {n.input()}}}); }

Value& lower_shrink(Lowering& n) {
  Value& x = n.cast(n.input(), ElementType::f32);
  const float bias = n.real("bias", 0), threshold = n.real("lambd", 0.5F);
  Value& above = n.select(n.exact(Operation::less, threshold, x), n.apply(x, sub, {bias}), 0);
  return n.cast(n.select(n.exact(Operation::less, x, -threshold), n.apply(x, add, {bias}), above),
                n.input().type.element);
}

Value& lower_reciprocal(Lowering& n) { return n.apply(n.input(), div_into, {1}); }

Value& lower_ceil(Lowering& n) { return n.chain(n.input(), {{mul, {-1}}, {floor}, {mul, {-1}}}); }

Value& lower_tan(Lowering& n) { return n.chain(n.input(), {{sin}, {div, {n.apply(n.input(), cos)}}}); }

// 2 atan(x / (1 + sqrt(1 - x^2)))
Value& lower_asin(Lowering& n) {
  Value& x = n.input();
  return n.chain(
      x, {{sub_from, {1}}, {mul, {n.apply(x, add, {1})}}, {sqrt}, {add, {1}}, {div_into, {x}}, {atan}, {mul, {2}}});
}

// 2 atan(sqrt((1 - x) / (1 + x)))
Value& lower_acos(Lowering& n) {
  return n.chain(n.input(), {{sub_from, {1}}, {div, {n.apply(n.input(), add, {1})}}, {sqrt}, {atan}, {mul, {2}}});
}

Value& lower_cosh(Lowering& n) {
  Value& falling = n.chain(n.input(), {{mul, {-1}}, {exp}});
  return n.chain(n.input(), {{exp}, {add, {falling}}, {mul, {0.5}}});
}

// The difference of two exponentials would lose small arguments.
Value& lower_sinh(Lowering& n) { return n.chain(n.input(), {{tanh}, {mul, {lower_cosh(n)}}}); }

// tanh(x / 2) * (exp(x) + 1), for the same reason.
Value& lower_expm1(Lowering& n) {
  return n.chain(n.input(), {{mul, {0.5}}, {tanh}, {mul, {n.chain(n.input(), {{exp}, {add, {1}}})}}});
}

// log(1 + |x| + x^2 / (1 + sqrt(1 + x^2))), with the sign of x.
Value& lower_asinh(Lowering& n) {
  Value& x = n.input();
  Value& size = n.apply(x, abs);
  Value& y =
      n.chain(x, {{square}, {add, {1}}, {sqrt}, {add, {1}}, {div_into, {size}}, {affine, {size, size}}, {log1p}});
  return n.select(n.exact(Operation::less, x, 0), n.apply(y, mul, {-1}), y);
}

// log(x + sqrt(x - 1) sqrt(x + 1))
Value& lower_acosh(Lowering& n) {
  Value& x = n.input();
  return n.chain(x, {{sub, {1}}, {sqrt}, {affine, {n.chain(x, {{add, {1}}, {sqrt}}), n.apply(x, sub, {1})}}, {log1p}});
}

Value& lower_atanh(Lowering& n) {
  Value& falling = n.chain(n.input(), {{mul, {-1}}, {log1p}});
  return n.chain(n.input(), {{log1p}, {sub, {falling}}, {mul, {0.5}}});
}

constexpr Operator activation_table[] = {
    {"Acos", lower_acos},
    {"Acosh", lower_acosh},
    {"Asin", lower_asin},
    {"Asinh", lower_asinh},
    {"Atan", lower_function<atan>},
    {"Atanh", lower_atanh},
    {"Ceil", lower_ceil},
    {"Celu", lower_celu},
    {"Clip", lower_clip},
    {"Cos", lower_function<cos>},
    {"Cosh", lower_cosh},
    {"Elu", lower_elu},
    {"Erf", lower_function<erf>},
    {"Exp", lower_function<exp>},
    {"Expm1", lower_expm1},
    {"Floor", lower_function<floor>},
    {"GeGLU", lower_gated<lower_gelu>},
    {"Gelu", lower_gelu},
    {"HardSigmoid", lower_hard_sigmoid},
    {"HardSwish", lower_function<hard_swish>},
    {"LeakyRelu", lower_leaky_relu},
    {"Log", lower_function<log>},
    {"Log1p", lower_function<log1p>},
    {"Mish", lower_mish},
    {"PRelu", lower_prelu},
    {"Reciprocal", lower_reciprocal},
    {"Relu", lower_relu},
    {"Round", lower_function<round>},
    {"Selu", lower_selu},
    {"Shrink", lower_shrink},
    {"Sigmoid", lower_function<sigmoid>},
    {"Sin", lower_function<sin>},
    {"Sinh", lower_sinh},
    {"Softplus", lower_softplus},
    {"Softsign", lower_softsign},
    {"Sqrt", lower_function<sqrt>},
    {"SwiGLU", lower_gated<lower_swish>},
    {"Swish", lower_swish},
    {"Tan", lower_tan},
    {"Tanh", lower_function<tanh>},
    {"ThresholdedRelu", lower_thresholded_relu},
    {"com.microsoft::BiasGelu", lower_bias_gelu},
    {"com.microsoft::FastGelu", lower_fast_gelu},
    {"com.microsoft::Gelu", lower_function<gelu>},
    {"com.microsoft::QuickGelu", lower_quick_gelu},
};

}  // namespace activations
}  // namespace

Family activation_operators() { return activations::activation_table; }

}  // namespace nopal::importer
