// Resize, one axis at a time. Positions and weights are tensors: constants for fixed sizes, and computed for symbolic
// ones.
#include <cmath>
#include <ranges>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/filters.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

struct ResizedAxis {
  int axis;
  Dim from, to;
  std::optional<float> scale;  // absent when the size was given instead
  float roi_start = 0, roi_end = 1;
};

struct ResizeMode {
  std::string_view filter, coordinates, rounding;
  float cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
  float extrapolation = 0;
};

ResizeMode read_resize_mode(Lowering& n) {
  const std::string_view filter = n.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  if (n.opset() < 11) return {filter, "asymmetric", "legacy"};
  return {filter,
          n.choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          n.real("cubic_coeff_a", -0.75F),
          n.flag("exclude_outside"),
          n.flag("antialias"),
          n.real("extrapolation_value", 0)};
}

Dim scaled_size(Lowering& n, int axis, Dim size, float scale) {
  constexpr int64_t denominator = 256;
  if (std::isnan(scale) || scale <= 0 || scale > 1e6F) throw Error("its scale {} is out of range", scale);
  const float numerator = scale * denominator;
  if (!size.is_constant() && numerator == std::floor(numerator))
    return size * static_cast<int64_t>(numerator) / denominator;
  return run_time_size(n, n.cast(n.apply(n.real_size(size), Function::mul, {scale}), ElementType::i64), axis);
}

float size_ratio(const ResizedAxis& axis) {
  return static_cast<float>(fixed(axis.to)) / static_cast<float>(std::max<int64_t>(fixed(axis.from), 1));
}

void keep_aspect_ratio(std::vector<ResizedAxis>& axes, bool not_larger) {
  const float scale =
      size_ratio(not_larger ? std::ranges::min(axes, {}, size_ratio) : std::ranges::max(axes, {}, size_ratio));
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    axis.to = std::llround(scale * static_cast<float>(fixed(axis.from)));
  }
}

std::vector<float> read_scales(Lowering& n) {
  if (n.opset() < 9) return n.required<std::vector<float>>("scales");
  const size_t index = n.opset() < 11 ? 1 : 2;
  return n.has_input(index) ? n.reals_input(index) : std::vector<float>();
}

std::vector<ResizedAxis> read_resized_axes(Lowering& n, const Value& x, bool crops) {
  const std::optional<Integers> listed = n.attribute<Integers>("axes");
  const Axes axes = listed ? resolve_axes({listed->begin(), listed->end()}, x.rank()) : axes_between(0, x.rank());
  const std::vector<float> scales = read_scales(n), roi = crops ? n.reals_input(1) : std::vector<float>();
  const Sizes sizes = n.has_input(3) ? n.any_sizes_input(3) : Sizes();
  if (axes.empty() || (scales.empty() ? sizes.size() : scales.size()) != axes.size() ||
      (!scales.empty() && !sizes.empty())) {
    throw Error("it needs either a scale or a size for each of {} axes", axes.size());
  }
  if (crops && roi.size() != 2 * axes.size()) throw Error("its roi doesn't have a start and an end for each axis");

  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim from = x.shape()[axes[i]];
    resized.push_back(scales.empty() ? ResizedAxis{axes[i], from, sizes[i]}
                                     : ResizedAxis{axes[i], from, scaled_size(n, axes[i], from, scales[i]), scales[i]});
    if (crops) std::tie(resized.back().roi_start, resized.back().roi_end) = std::pair(roi[i], roi[axes.size() + i]);
  }
  const std::string_view policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && scales.empty()) keep_aspect_ratio(resized, policy == "not_larger");
  return resized;
}

Value& scale_of(Lowering& n, const ResizedAxis& axis) {
  return axis.scale ? n.number(*axis.scale) : n.apply(n.real_size(axis.to), Function::div, {n.real_size(axis.from)});
}

// Where each output lies in the input. The float operations are in ONNX Runtime's order, so that ties round alike.
Value& source_coordinates(Lowering& n, const ResizedAxis& axis, std::string_view mode) {
  using enum Function;
  Value &x = n.real_range(axis.to), &scale = scale_of(n, axis);
  Value &last = n.real_size(axis.from - 1), &gaps = n.real_size(Dim::combine(DimOp::max, axis.to - 1, 1));
  if (mode == "asymmetric") return n.apply(x, div, {scale});
  if (mode == "tf_half_pixel_for_nn") return n.chain(x, {{add, {0.5}}, {div, {scale}}});
  if (mode == "align_corners") return n.chain(x, {{mul, {last}}, {div, {gaps}}});
  Value& is_single = n.exact(Operation::equal, n.size(axis.to), 1);
  if (mode == "tf_crop_and_resize") {
    Value& spread = n.chain(
        x,
        {{mul, {axis.roi_end - axis.roi_start}}, {mul, {last}}, {div, {gaps}}, {add_scaled, {last, axis.roi_start}}});
    return n.select(is_single, n.apply(last, mul, {(axis.roi_start + axis.roi_end) / 2}), spread);
  }
  Value& centres = n.chain(x, {{add, {0.5}}, {div, {scale}}, {sub, {0.5}}});
  if (mode == "pytorch_half_pixel") return n.select(is_single, 0, centres);
  if (mode == "half_pixel") return centres;
  return n.apply(centres, add_scaled,
                 {n.chain(n.real_size(axis.to), {{div, {scale}}, {sub_from, {n.real_size(axis.from)}}}), 0.5});
}

Value& nearest_positions(Lowering& n, Value& x, const ResizedAxis& axis, std::string_view rounding) {
  using enum Function;
  if (rounding == "legacy") rounding = axis.scale.value_or(1) < 1 ? "ceil" : "floor";
  if (rounding == "floor") return n.apply(x, floor);
  if (rounding == "ceil") return n.chain(x, {{mul, {-1}}, {floor}, {mul, {-1}}});
  constexpr double half = 0.500001;  // as in ONNX Runtime, what rounding has moved just off a tie is still one
  Value& below = n.apply(x, floor);
  if (rounding == "round_prefer_ceil") return n.chain(x, {{sub, {below}}, {add, {half}}, {floor}, {add, {below}}});
  return n.chain(x, {{sub, {below}}, {sub_from, {half}}, {floor}, {sub_from, {below}}});
}

// The first position and the weights of each output. Antialiasing widens the filter when shrinking.
std::pair<Value*, Value*> filter_taps(Lowering& n, Value& coordinates, const ResizedAxis& axis,
                                      const ResizeMode& mode) {
  const Filter filter{mode.filter == "cubic" ? std::optional(mode.cubic_coefficient) : std::nullopt,
                      mode.antialias ? std::clamp(axis.scale ? *axis.scale : size_ratio(axis), 1e-6F, 1.0F) : 1};
  const Taps taps = taps_around(n, coordinates, filter);
  Value* weights = &taps.weights;
  if (mode.exclude_outside) weights = &n.select(is_inside(n, taps.positions, axis.from), *weights, 0);
  if (mode.exclude_outside || mode.antialias) {
    weights = &n.apply(*weights, Function::div, {n.reduce(*weights, ReduceKind::sum, {1})});
  }
  return {&n.without_axes(n.slice(taps.positions, 1, 0, 1), {1}), weights};
}

Value& resize_axis(Lowering& n, Value& x, const ResizedAxis& axis, const ResizeMode& mode) {
  Value& coordinates = source_coordinates(n, axis, mode.coordinates);
  Computation resize{schema::ResizeT{.axis = axis.axis}, {&x}};
  if (mode.filter == "nearest") {
    resize.inputs.push_back(&n.cast(nearest_positions(n, coordinates, axis, mode.rounding), ElementType::i64));
  } else {
    const auto [first, weights] = filter_taps(n, coordinates, axis, mode);
    resize.inputs.insert(resize.inputs.end(), {&n.cast(*first, ElementType::i64), weights});
  }
  Value& y = n.add(std::move(resize));
  if (mode.coordinates != "tf_crop_and_resize") return y;
  Value& inside = is_inside(n, coordinates, axis.from);
  return n.select(n.with_trailing_axes(inside, x.rank() - 1 - axis.axis), y, mode.extrapolation);
}

// Pictures are resized channels-last, as the convolutions around them are, so that the transposes cancel.
Value& lower_resize(Lowering& n) {
  const ResizeMode mode = read_resize_mode(n);
  if (mode.filter != "nearest" && !is_float(n.input().type.element))
    throw Unsupported("integers can only be resized in nearest mode");
  std::vector<ResizedAxis> axes = read_resized_axes(n, n.input(), mode.coordinates == "tf_crop_and_resize");
  std::erase_if(axes, [](const ResizedAxis& axis) {
    return axis.to == axis.from && axis.scale.value_or(1) == 1 && axis.roi_start == 0 && axis.roi_end == 1;
  });
  const bool is_picture = !axes.empty() && std::ranges::min(axes, {}, &ResizedAxis::axis).axis >= 2;
  Value* x = is_picture ? &n.channels_last(n.input()) : &n.input();
  for (ResizedAxis axis : std::views::reverse(axes)) {  // the outer axes last, where the copies are longest
    if (is_picture) --axis.axis;
    x = &resize_axis(n, *x, axis, mode);
  }
  return is_picture ? n.channels_first(*x) : *x;
}

constexpr Operator resize_table[] = {
    {"Resize", lower_resize},
    {"Upsample", lower_resize},
};

}  // namespace

Family resize_operators() { return resize_table; }

}  // namespace nopal::importer
