// Fourier transforms, as products with a constant basis, and their windows.
#include <cmath>
#include <numbers>

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

struct Transform {
  int64_t length;
  bool inverse;
  bool onesided;

  bool gives_reals() const { return inverse && onesided; }
  int64_t outputs() const { return onesided && !inverse ? length / 2 + 1 : length; }
  int64_t output_parts() const { return gives_reals() ? 1 : 2; }

  // One side of a real signal's spectrum stands for the other too.
  double gain(int64_t input) const {
    if (input >= length || (gives_reals() && 2 * input > length)) return 0;
    return (gives_reals() && input != 0 && 2 * input != length ? 2 : 1) / (inverse ? static_cast<double>(length) : 1);
  }
};

// [outputs * output_parts, inputs, parts], where the parts are the real and, if there is one, the imaginary.
Value& fourier_basis(Lowering& n, const Transform& transform, int64_t inputs, int64_t parts) {
  constexpr int64_t longest = 4096;
  if (parts != 1 && parts != 2) throw Error("its input's last axis has the size {}, not 1 or 2", parts);
  if (transform.length < 1) throw Error("its length is {}", transform.length);
  if (std::max(transform.length, inputs) > longest) throw Unsupported("a length above {} is not supported", longest);
  std::vector<float> basis;
  for (int64_t row = 0; row < transform.outputs() * transform.output_parts(); ++row) {
    const int64_t output = row / transform.output_parts(), output_part = row % transform.output_parts();
    for (int64_t column = 0; column < inputs * parts; ++column) {
      const int64_t input = column / parts, part = column % parts;
      const double turns =
          static_cast<double>(input * output % transform.length) / static_cast<double>(transform.length);
      const double angle = full_turn * (transform.inverse ? turns : -turns);
      const double factor =
          part == output_part ? std::cos(angle) : std::sin(angle) * static_cast<double>(output_part - part);
      basis.push_back(static_cast<float>(factor * transform.gain(input)));
    }
  }
  return n.constant(Array::of({transform.outputs() * transform.output_parts(), inputs, parts}, std::move(basis)));
}

Value& lower_dft(Lowering& n) {
  Value& input = n.input_of_rank(0, 2);
  const int last = input.rank() - 2;
  const int64_t given_axis = n.has_input(2) ? fixed(n.size_input(2)) : n.integer("axis", n.opset() < 20 ? 1 : -2);
  const int axis = resolve_axis(given_axis, input.rank());
  if (axis > last) throw Error("its axis is that of the real and imaginary parts");
  Value& x = n.move_axis(input, axis, last);
  const int64_t inputs = fixed(x.shape()[last]), parts = fixed(x.shape().back());

  Transform transform{inputs, n.flag("inverse"), n.flag("onesided")};
  if (transform.gives_reals()) transform.length = 2 * (inputs - 1);
  if (n.has_input(1)) transform.length = fixed(n.size_input(1));
  Value& basis = fourier_basis(n, transform, inputs, parts);
  Value& y = n.matmul_transposed(n.reshape(x, {x.shape().count(0, last), inputs * parts}),
                                 n.reshape(basis, {basis.shape()[0], inputs * parts}));
  return n.move_axis(n.reshape(y, joined<Dim>({sizes_of(x, 0, last), {transform.outputs(), transform.output_parts()}})),
                     last, axis);
}

// A strided convolution, whose channels are the parts.
Value& lower_stft(Lowering& n) {
  Value& x = n.input_of_rank(0, 3, 3);
  const int step = small_integer(fixed(n.size_input(1)), "frame_step");
  const int64_t length = fixed(n.has_input(3) ? n.size_input(3) : n.input_of_rank(2, 1, 1).shape()[0]);
  const Transform transform{length, false, n.flag("onesided", true)};
  Value* basis = &fourier_basis(n, transform, length, fixed(x.shape()[2]));
  if (n.has_input(2)) basis = &n.apply(*basis, Function::mul, {n.with_trailing_axes(n.input(2), 1)});
  Value& y = n.add({schema::ConvT{.stride = {step}}, {&x, basis}});
  return n.reshape(y, {y.shape()[0], y.shape()[1], transform.outputs(), 2});
}

// The sum of coefficient i times the cosine of i turns over the window.
Value& cosine_window(Lowering& n, const std::vector<float>& coefficients) {
  const Dim size = n.size_input(0);
  Value& period = n.real_size(n.flag("periodic", true) ? size : size - 1);
  Value& angles = n.chain(n.real_range(size), {{Function::mul, {full_turn}}, {Function::div, {period}}});
  Value* sum = &n.number(coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i) {
    sum = &n.chain(
        angles,
        {{Function::mul, {static_cast<double>(i)}}, {Function::cos}, {Function::affine, {coefficients[i], *sum}}});
  }
  return n.cast(*sum, computed_element(n.integer("output_datatype", 1)));
}

Value& lower_hann_window(Lowering& n) { return cosine_window(n, {0.5F, -0.5F}); }

Value& lower_blackman_window(Lowering& n) { return cosine_window(n, {0.42F, -0.5F, 0.08F}); }

Value& lower_hamming_window(Lowering& n) {
  if (n.opset() < 29) return cosine_window(n, {25.0F / 46, -21.0F / 46});
  return cosine_window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)});
}

// Triangles whose corners are evenly spaced in mels, and rounded down to whole bins.
Value& lower_mel_weight_matrix(Lowering& n) {
  const auto integer = [&](size_t index, const char* what) { return small_integer(fixed(n.size_input(index)), what); };
  const auto mels = [&](size_t index) {
    if (n.input(index).shape().count() != 1) throw Error("its input {} is not a single number", index);
    return std::log1p(n.reals_input(index)[0] / 700.0);
  };
  const int bands = integer(0, "num_mel_bins"), length = integer(1, "dft_length"), rate = integer(2, "sample_rate");
  const int bins = length / 2 + 1;
  const double lowest = mels(3), step = (mels(4) - lowest) / (bands + 2);
  std::vector<float> corners(bands + 2);
  for (int i = 0; i < bands + 2; ++i) {
    corners[i] = static_cast<float>(std::floor((length + 1) * 700 * std::expm1(lowest + i * step) / rate));
    const bool is_a_bin = corners[i] >= 0 && corners[i] <= static_cast<float>(bins);
    if (!is_a_bin) throw Error("its edges lie outside the spectrum");
  }
  using enum Function;
  Value& all = n.constant(Array::vector(std::move(corners)));
  Value &bin = n.with_trailing_axes(n.real_range(bins), 1), &peaks = n.slice(all, 0, 1, bands);
  const auto falling = [&](Value& distance, Value& reach) -> Value& {
    return n.chain(distance, {{div, {n.apply(reach, max, {1})}}, {sub_from, {1}}, {max, {0}}});
  };
  Value& rising = falling(n.apply(bin, sub_from, {peaks}), n.apply(peaks, sub, {n.slice(all, 0, 0, bands)}));
  Value& sinking = falling(n.apply(bin, sub, {peaks}), n.apply(peaks, sub_from, {n.slice(all, 0, 2, bands)}));
  return n.cast(n.apply(rising, min, {sinking}), computed_element(n.integer("output_datatype", 1)));
}

constexpr Operator signal_table[] = {
    {"MelWeightMatrix", lower_mel_weight_matrix}, {"BlackmanWindow", lower_blackman_window}, {"DFT", lower_dft},
    {"HammingWindow", lower_hamming_window},      {"HannWindow", lower_hann_window},         {"STFT", lower_stft},
};

}  // namespace

Family signal_operators() { return signal_table; }

}  // namespace nopal::importer
