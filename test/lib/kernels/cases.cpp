#include "test/lib/kernels/cases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "lib/ir/symbolic.h"
#include "lib/ir/text.h"

namespace nopal {
namespace {

using Sizes = std::vector<int>;

std::string list(const Sizes& sizes) { return fmt::format("[{}]", fmt::join(sizes, ", ")); }

class CaseWriter {
 public:
  explicit CaseWriter(int number) : number_(number), random_(number) {}

  std::string dense_conv() { return conv(pick({1, 1, 1, 2, 3}), pick({1, 3, 4, 8, 13, 32, 70}), channels()); }
  std::string depthwise_conv() { return conv(std::max(2, pick({channels(), channels(), 200, 328})), 1, 1); }

  // Long sums and wide outputs are cut into blocks.
  std::string matmul() {
    const int terms = pick({1, 5, 16, 64, 131, 2100}), outputs = terms > 1000 ? pick({3, 70}) : pick({channels(), 300});
    const Sizes rows = chance(2) ? Sizes{pick({1, 2, 7, 23, 59})} : Sizes{between(1, 3), between(1, 13)};
    return layer("matmul", with(rows, terms), {outputs, terms}, "");
  }

  std::string half_layer() { return with_weights("f16"); }
  std::string scaled_layer() { return with_weights(chance(2) ? "u4" : "u8"); }

  std::string elementwise() {
    Sizes shape = any_shape();
    const std::string x = tensor(number_type(), chance(4) ? broadcastable(shape) : shape);
    const std::string call = fmt::format("elementwise {} | add {}", x, tensor(number_type(), shape));
    const auto function = static_cast<Function>(number_ % function_count);
    return finish(call + stage(function, shape) + stages(shape), shape);
  }

  std::string pool() {
    const auto [input, size, params] = window(channels());
    return node(fmt::format("pool {} {{kind: {}, window: {}, {}, ceil: {}, count_padding: {}}}",
                            tensor(number_type(), input), chance(2) ? "max" : "average", list(size), params, chance(2),
                            chance(2)));
  }

  std::string reduce() {
    const Sizes shape = with(any_shape(), channels());
    const int last = static_cast<int>(shape.size()) - 1, first_axis = between(0, last);
    Sizes axes(first_axis == last ? 1 : between(1, last - first_axis));
    std::iota(axes.begin(), axes.end(), first_axis);
    return node(fmt::format("reduce {} {{kind: {}, axes: {}}}", tensor(number_type(), shape),
                            pick({"sum", "mean", "max"}), list(axes)));
  }

  std::string softmax() { return node(fmt::format("softmax {} {{log: {}}}", tensor("f32", any_shape()), chance(2))); }

  std::string transpose() {
    if (chance(3))
      return node(fmt::format("transpose {} {{perm: [0, 2, 3, 1]}}",
                              tensor(number_type(), {between(1, 2), 3, between(1, 40), 33})));
    const Sizes shape = any_shape();
    Sizes perm(shape.size());
    std::iota(perm.begin(), perm.end(), 0);
    for (size_t i = 1; i < perm.size(); ++i) std::swap(perm[i], perm[between(0, static_cast<int>(i))]);
    return node(fmt::format("transpose {} {{perm: {}}}", tensor(number_type(), shape), list(perm)));
  }

  std::string slice() {
    const Sizes shape = with(any_shape(), channels());
    Sizes firsts, sizes, steps;
    for (const int size : shape) {
      const int first = between(0, size - 1), step = pick({1, 1, 1, 2, -1});
      firsts.push_back(first);
      steps.push_back(step);
      sizes.push_back(between(1, step > 0 ? (size - 1 - first) / step + 1 : first + 1));
    }
    firsts.insert(firsts.end(), sizes.begin(), sizes.end());
    return node(fmt::format("slice {} {} {{step: {}}}", tensor(number_type(), shape), list(firsts), list(steps)));
  }

  std::string concat() {
    Sizes shape = with(any_shape(), channels());
    const int axis = between(0, static_cast<int>(shape.size()) - 1);
    const char* type = number_type();
    std::vector<std::string> pieces(between(1, 3));
    for (std::string& piece : pieces) {
      shape[axis] = between(0, 5);
      piece = tensor(type, shape);
    }
    return node(fmt::format("concat {} {{axis: {}}}", fmt::join(pieces, ", "), axis));
  }

  std::string pad() {
    const Sizes shape = any_shape();
    const char* type = number_type();
    Sizes pads(2 * shape.size());
    for (int& amount : pads) amount = between(0, 2);
    const std::string x = tensor(type, shape);
    return node(fmt::format("pad {}, {} {}", x, tensor(type, {1}), list(pads)));
  }

  std::string reshape() {
    Sizes shape = with(any_shape(), channels());
    const std::string x = tensor(number_type(), shape);
    std::ranges::reverse(shape);
    return node(fmt::format("reshape {} {}", x, list(shape)));
  }

 private:
  int between(int lowest, int highest) { return lowest + static_cast<int>(random_() % (highest - lowest + 1)); }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

  int channels() { return pick({1, 3, 8, 15, 16, 17, 24, 32, 47, 48, 64, 65, 96, 150}); }
  const char* number_type() { return chance(2) ? "u8" : "f32"; }

  static Sizes with(Sizes sizes, int last) {
    sizes.push_back(last);
    return sizes;
  }

  Sizes any_shape() {
    Sizes shape(between(0, 2));
    for (int& size : shape) size = pick({1, 2, 3, 9, 17});
    return shape.empty() && chance(3) ? shape : with(shape, pick({1, 5, 16, 35, 150}));
  }

  Sizes broadcastable(Sizes shape) {
    for (int& size : shape) size = chance(2) ? 1 : size;
    return {shape.begin() + (chance(2) ? between(0, static_cast<int>(shape.size())) : 0), shape.end()};
  }

  std::string tensor(const char* type, const Sizes& shape) {
    std::string name = fmt::format("%c{}_{}", number_, tensors_++);
    text_ += fmt::format("const {}: {}{}\n", name, type, list(shape));
    return name;
  }

  std::string node(const std::string& call, const std::string& type = "") const {
    return fmt::format("{0}%y{1}{2} = {3}\noutput %y{1}\n", text_, number_, type, call);
  }

  std::string stage(Function function, const Sizes& shape) {
    std::string text = fmt::format(" | {}", name_of(function));
    for (int i = 0; i < operand_count(function); ++i)
      text += (i == 0 ? " " : ", ") + tensor(chance(4) ? "u8" : "f32", broadcastable(shape));
    return text;
  }

  std::string stages(const Sizes& shape) {
    std::string text;
    while (text.size() < 100 && chance(2))
      text += stage(pick({Function::mul, Function::affine, Function::hard_swish, Function::add_scaled, Function::max}),
                    shape);
    return text;
  }

  std::string finish(const std::string& call, const Sizes& shape) {
    return node(call, fmt::format(": {}{}", number_type(), list(shape)));
  }

  struct Window {
    Sizes input, size;
    std::string params;
  };

  Window window(int channels) {
    Sizes input{pick({1, 1, 2})}, size, stride, dilation, pads, pads_after;
    is_plain_ = chance(3);
    for (int axis = chance(6) ? 1 : 0; axis < 2; ++axis) {
      size.push_back(is_plain_ ? 1 : pick({1, 2, 3, 3, 3, 5, 7}));
      stride.push_back(is_plain_ ? 1 : pick({1, 1, 2, 3}));
      dilation.push_back(pick({1, 1, 1, 2}));
      const int span = (size.back() - 1) * dilation.back() + 1;
      pads.push_back(between(0, span / 2));
      pads_after.push_back(between(0, span / 2));
      input.push_back(std::max(1, span - pads.back() - pads_after.back()) + pick({0, 1, 4, 6, axis == 1 ? 60 : 9}));
    }
    pads.insert(pads.end(), pads_after.begin(), pads_after.end());
    return {with(input, channels), size,
            fmt::format("stride: {}, dilation: {}, pads: {}", list(stride), list(dilation), list(pads))};
  }

  std::string conv(int groups, int inputs_in_group, int outputs_in_group) {
    auto [input, size, params] = window(groups * inputs_in_group);
    const int taps = std::reduce(size.begin(), size.end(), 1, std::multiplies());
    if (groups * inputs_in_group * outputs_in_group * taps > 20000) outputs_in_group = std::min(outputs_in_group, 17);
    size.insert(size.begin(), groups * outputs_in_group);
    return layer("conv", input, with(size, inputs_in_group), fmt::format(" {{{}, groups: {}}}", params, groups));
  }

  std::string with_weights(const char* type) {
    weights_type_ = type;
    return chance(2) ? matmul() : conv(pick({1, 1, 2}), pick({3, 4, 13, 32, 70}), channels());
  }

  std::string layer(const char* primitive, const Sizes& input, const Sizes& weights, const std::string& params) {
    if (weights_type_[0] == 'u') return scaled(input, weights, params);
    const bool is_int8 = !chance(3) && std::string_view(weights_type_) == "f32";
    std::string call = fmt::format("{} {}", primitive, tensor(is_int8 ? "u8" : "f32", input));
    call += ", " + tensor(is_int8 ? "i8" : weights_type_, weights);
    if (is_int8) call += ", " + tensor("u8", {input.back()});
    return with_epilogue(call + params, is_int8);
  }

  std::string scaled(const Sizes& input, const Sizes& weights, const std::string& params) {
    const int terms = std::reduce(weights.begin() + 1, weights.end(), 1, std::multiplies());
    const int block = pick({0, 0, 8, 32, 72});
    const Sizes blocks{block > 0 ? (terms + block - 1) / block : 1, weights[0]};
    const bool is_pointwise = params.empty() || (is_plain_ && terms == weights.back());
    const std::string rounding =
        is_pointwise && chance(2) ? pick({"row", "block"}) : pick({"none", "tensor", "sample"});
    const bool on_codes = rounding == "none";
    const std::array inputs{tensor(on_codes ? "u8" : "f32", input), tensor(weights_type_, weights),
                            tensor("f32", blocks), tensor("u8", chance(2) ? blocks : Sizes{}),
                            on_codes ? tensor("u8", {input.back()}) : tensor("f32", {weights[0]})};
    const std::string window = params.empty() ? "" : params.substr(2, params.size() - 3) + ", ";
    return with_epilogue(
        fmt::format("scaled_layer {} {{{}block: {}, rounding: {}}}", fmt::join(inputs, ", "), window, block, rounding),
        on_codes);
  }

  std::string with_epilogue(std::string call, bool is_int8) {
    const char* type = is_int8 ? "u8" : "f32";
    Sizes shape;
    const Graph bare = parse_graph(node(call));
    for (const Dim dim : bare.outputs()[0].value->shape()) shape.push_back(static_cast<int>(dim.upper()));
    const auto per_channel = [&] { return tensor("f32", {shape.back()}); };
    // Scales bring the sums into the range of codes, where a wrong one shows.
    if (is_int8 || chance(2))
      call += fmt::format(" | affine {}", scales(shape.back(), is_int8 ? 0.002 : 50));
    else if (chance(2))
      call += " | add " + per_channel();
    if (chance(3))
      call += " | add " + tensor(type, shape);
    else if (chance(3))
      call += (" | add_scaled " + tensor(type, shape)).append(", " + per_channel());
    if (chance(2)) call += chance(2) ? " | max 0" : " | clamp -1, 200";
    return finish(chance(2) ? call : call + stages(shape), shape);
  }

  // The operands of an affine stage.
  std::string scales(int count, double size) {
    std::vector<double> scales(count), biases(count);
    for (double& scale : scales) scale = size * between(50, 100) / 100;
    for (double& bias : biases) bias = between(0, 2000) / 10.0;
    text_ += fmt::format("const %s{0}: f32[{1}] = [{2}]\nconst %b{0}: f32[{1}] = [{3}]\n", number_, count,
                         fmt::join(scales, ", "), fmt::join(biases, ", "));
    return fmt::format("%s{0}, %b{0}", number_);
  }

  int number_;
  std::mt19937 random_;
  const char* weights_type_ = "f32";  // or i8, as chance has it
  bool is_plain_ = false;             // whether the last window is pointwise
  int tensors_ = 0;
  std::string text_;
};

}  // namespace

const std::vector<std::string>& kernel_cases() {
  static const std::vector<std::string> cases = [] {
    const std::pair<std::string (CaseWriter::*)(), int> families[] = {
        {&CaseWriter::dense_conv, 150}, {&CaseWriter::depthwise_conv, 120},
        {&CaseWriter::matmul, 50},      {&CaseWriter::elementwise, 4 * function_count},
        {&CaseWriter::pool, 50},        {&CaseWriter::reduce, 40},
        {&CaseWriter::softmax, 20},     {&CaseWriter::transpose, 30},
        {&CaseWriter::slice, 20},       {&CaseWriter::concat, 20},
        {&CaseWriter::pad, 15},         {&CaseWriter::reshape, 15},
        {&CaseWriter::half_layer, 30},  {&CaseWriter::scaled_layer, 120}};
    std::vector<std::string> texts;
    for (const auto& [write, count] : families) {
      for (int i = 0; i < count; ++i) texts.push_back((CaseWriter(static_cast<int>(texts.size())).*write)());
    }
    return texts;
  }();
  return cases;
}

}  // namespace nopal
