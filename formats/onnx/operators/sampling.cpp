// Sampling a picture at positions that are themselves a tensor.
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/filters.h"
#include "formats/onnx/operators/window.h"

namespace nopal::importer {
namespace {

struct SamplingMode {
  std::string_view filter, padding;
  bool align_corners;
};

// The ends of an axis are the centres of its end pixels, or half a pixel further out.
double margin(bool align_corners) { return align_corners ? 0 : 0.5; }

Value& span_of(Lowering& n, Dim size, bool align_corners) { return n.real_size(align_corners ? size - 1 : size); }

Value& reflected(Lowering& n, Value& x, Dim size, bool align_corners) {
  using enum Function;
  Value& span = span_of(n, size, align_corners);
  Value& phase = n.exact(Operation::modulo, n.apply(x, add, {margin(align_corners)}), n.apply(span, mul, {2}));
  return n.chain(phase, {{sub, {span}}, {abs}, {sub_from, {span}}, {sub, {margin(align_corners)}}});
}

Taps nearest_tap(Lowering& n, Value& coordinates) {
  Value& positions = n.with_trailing_axes(n.apply(coordinates, Function::round), 1);
  return {positions, n.broadcast(n.number(1), sizes_of(positions))};
}

// From coordinates in pixels to positions that are all inside the axis, and their weights.
Taps sampling_taps(Lowering& n, Value& x, Dim size, const SamplingMode& mode) {
  const auto mirrored = [&](Value& y) -> Value& {
    return mode.padding == "reflection" ? reflected(n, y, size, mode.align_corners) : y;
  };
  const Filter filter{mode.filter.ends_with("cubic") ? std::optional(-0.75F) : std::nullopt};
  const Taps taps = mode.filter == "nearest" ? nearest_tap(n, mirrored(x)) : taps_around(n, x, filter);
  return {n.apply(mirrored(taps.positions), Function::clamp, {0, n.real_size(size - 1)}),
          mode.padding == "zeros" ? n.select(is_inside(n, taps.positions, size), taps.weights, 0) : taps.weights};
}

// From x[N, spatial..., C] and, for each spatial axis, coordinates[N, points], to [N, points, C]. It gathers
// [N, points, taps along each axis..., C], and sums over the taps.
Value& sample(Lowering& n, Value& x, const std::vector<Value*>& coordinates, const SamplingMode& mode) {
  const int rank = x.rank() - 2;
  std::vector<Value*> indices{&n.with_trailing_axes(n.range(x.shape()[0]), rank + 1)};
  std::vector<Step> weighting;
  for (int axis = 0; axis < rank; ++axis) {
    const Taps taps = sampling_taps(n, *coordinates[axis], x.shape()[axis + 1], mode);
    Sizes shape = joined({sizes_of(*coordinates[axis]), Sizes(rank, 1)});
    shape[axis + 2] = taps.positions.shape().back();
    indices.push_back(&n.reshape(n.cast(taps.positions, ElementType::i64), shape));
    weighting.push_back({Function::mul, {n.reshape(taps.weights, joined<Dim>({shape, {1}}))}});
  }
  const Axes tap_axes = axes_between(2, rank + 2);
  return n.without_axes(n.reduce(n.chain(n.gather(x, 0, indices), weighting), ReduceKind::sum, tap_axes), tap_axes);
}

// The grid's coordinates are in -1..1, and it lists the last axis first.
Value& lower_grid_sample(Lowering& n) {
  Value& x = n.channels_last(n.input_of_rank(0, 3));
  Value& grid = n.input_of_rank(1, x.rank(), x.rank());
  const int rank = x.rank() - 2;
  const SamplingMode mode{n.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"}),
                          n.choice("padding_mode", {"zeros", "border", "reflection"}), n.flag("align_corners")};
  Value& points = n.reshape(grid, {x.shape()[0], grid.shape().count(1, rank + 1), rank});
  std::vector<Value*> coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    Value& span = span_of(n, x.shape()[axis + 1], mode.align_corners);
    coordinates.push_back(
        &n.chain(n.without_axes(n.slice(points, 2, rank - 1 - axis, 1), {2}),
                 {{Function::affine, {0.5, 0.5}}, {Function::affine, {span, -margin(mode.align_corners)}}}));
  }
  return n.channels_first(
      n.reshape(sample(n, x, coordinates, mode), joined<Dim>({sizes_of(grid, 0, rank + 1), {x.shape().back()}})));
}

// What each tap sees at each place, as [N * places, taps, C]. A group of offsets is sampled as a picture of its own.
Value& deformed_patches(Lowering& n, const Window& window, Dim taps) {
  Value &input = n.input(0), &offsets = n.input(2);
  const Dim batch = input.shape()[0], groups = small_integer(n.integer("offset_group", 1), "offset_group");
  const Dim channels = input.shape()[1] / groups, places = offsets.shape().count(2, offsets.rank());
  Value& x =
      n.channels_last(n.reshape(input, joined<Dim>({{batch * groups, channels}, sizes_of(input, 2, input.rank())})));
  Value& shifts = n.reshape(offsets, {batch * groups, taps, window.rank(), places});
  std::vector<Value*> coordinates;
  for (int axis = 0; axis < window.rank(); ++axis) {
    Value& padded = tap_positions(n, window, sizes_of(offsets, 2, offsets.rank()), axis);
    Value& usual = n.cast(n.exact(Operation::subtract, padded, n.size(window.before[axis])), ElementType::f32);
    Value& shifted = n.apply(n.without_axes(n.slice(shifts, 2, axis, 1), {2}), Function::add, {usual});
    coordinates.push_back(&n.reshape(shifted, {batch * groups, taps * places}));
  }
  Value* seen = &sample(n, x, coordinates, {"linear", "zeros", false});
  if (n.has_input(4))
    seen = &n.apply(*seen, Function::mul, {n.reshape(n.input(4), {batch * groups, taps * places, 1})});
  return n.rearrange(*seen, {batch, groups, taps, places, channels}, {0, 3, 2, 1, 4},
                     {batch * places, taps, groups * channels});
}

Value& lower_deform_conv(Lowering& n) {
  const int rank = n.input_of_rank(0, 3).rank();
  Value &weights = n.input_of_rank(1, rank, rank), &offsets = n.input_of_rank(2, rank, rank);
  const Dim outputs = weights.shape()[0], taps = weights.shape().count(2, rank);
  Value& patches = deformed_patches(n, read_window(n, kernel_of(n, weights)), taps);
  Value& flat_weights = n.move_weights_axis(n.reshape(weights, {outputs, weights.shape()[1], taps}), 1, 2);
  Value* y =
      &n.add({schema::ConvT{.groups = small_integer(n.integer("group", 1), "group")}, {&patches, &flat_weights}});
  if (n.has_input(3)) y = &n.apply(*y, Function::add, {n.input(3)});
  return n.channels_first(n.reshape(*y, joined<Dim>({{offsets.shape()[0]}, sizes_of(offsets, 2, rank), {outputs}})));
}

// Each column of the matrices, times the coordinate that it stands for.
Value& lower_affine_grid(Lowering& n) {
  using enum Function;
  Value& matrices = n.input_of_rank(0, 3, 3);
  const Shape shape = checked_shape(n.sizes_input(1));
  const int rank = shape.rank() - 2;
  if (matrices.shape()[1] != rank || matrices.shape()[2] != rank + 1) throw Error("its theta doesn't fit its size");
  const bool align_corners = n.flag("align_corners");
  const auto column = [&](int index) -> Value& {
    return n.reshape(n.slice(matrices, 2, index, 1), joined<Dim>({{shape[0]}, Sizes(rank, 1), {rank}}));
  };
  Value* grid = &column(rank);
  for (int index = 0; index < rank; ++index) {
    const Dim size = shape[shape.rank() - 1 - index];
    Value& span = n.apply(span_of(n, size, align_corners), max, {1});
    Value& coordinates =
        n.chain(n.real_range(size), {{add, {margin(align_corners)}}, {div, {span}}, {affine, {2, -1}}});
    grid = &n.apply(*grid, add_scaled, {n.with_trailing_axes(coordinates, index + 1), column(index)});
  }
  return *grid;
}

constexpr Operator sampling_table[] = {
    {"AffineGrid", lower_affine_grid},
    {"DeformConv", lower_deform_conv},
    {"GridSample", lower_grid_sample},
};

}  // namespace

Family sampling_operators() { return sampling_table; }

}  // namespace nopal::importer
