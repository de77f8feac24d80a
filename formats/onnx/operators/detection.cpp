// The heads of detectors: choosing boxes, and pooling the features inside them.
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/window.h"
#include "formats/onnx/run_time_sizes.h"

namespace nopal::importer {
namespace {

// The first or the second pair of each box's four numbers.
Value& pair_of(Lowering& n, Value& boxes, int64_t which) { return n.slice(boxes, boxes.rank() - 1, 2 * which, 2); }

Value& corners_from_centres(Lowering& n, Value& boxes) {
  Value &centres = pair_of(n, boxes, 0), &extents = pair_of(n, boxes, 1);
  return n.concat({&n.apply(centres, Function::add_scaled, {extents, -0.5}),
                   &n.apply(centres, Function::add_scaled, {extents, 0.5})},
                  2);
}

Value& lower_non_max_suppression(Lowering& n) {
  Value& scores = n.input_of_rank(1, 3, 3);
  const Dim box_count = scores.shape()[2];
  Value* boxes = &n.reshape(n.input_of_rank(0, 3, 3), {scores.shape()[0], box_count, 4});
  if (n.flag("center_point_box")) boxes = &corners_from_centres(n, *boxes);
  const auto is_given = [&](size_t index) { return n.has_input(index) && n.input(index).shape().count() != 0; };

  Dim most_kept = 0;
  if (is_given(2)) {
    Value& limit = n.exact(Operation::max, n.exact(Operation::min, n.input(2), n.size(box_count.upper())), 0);
    most_kept = min(run_time_size(n, limit, "per_class"), box_count);
  }
  Computation search{schema::SuppressT{}, {boxes, &scores}, {most_kept}};
  search.inputs.push_back(is_given(3) ? &n.reshape(n.input(3), {}) : &n.number(0));
  if (is_given(4)) search.inputs.push_back(&n.reshape(n.input(4), {}));
  return coordinates_of(n, n.with_trailing_axes(found_positions(n, std::move(search), 0), 1), sizes_of(scores), 1);
}

Value& pool_regions(Lowering& n, const schema::RegionPoolT& params, Value& starts, Value& extents, Value& pictures) {
  Value& regions = n.concat({&starts, &extents}, 1);
  Value& numbers = n.reshape(n.cast(pictures, ElementType::i64), {regions.shape()[0]});
  return n.channels_first(n.add({params, {&n.channels_last(n.input_of_rank(0, 4, 4)), &regions, &numbers}}));
}

Value& lower_roi_align(Lowering& n) {
  using enum Function;
  const schema::RegionPoolT params{
      .kind = n.choice("mode", {"avg", "max"}) == "avg" ? schema::RegionKind::average : schema::RegionKind::max,
      .rows = small_integer(n.integer("output_height", 1), "output_height"),
      .columns = small_integer(n.integer("output_width", 1), "output_width"),
      .samples = small_integer(n.integer("sampling_ratio", 0), "sampling_ratio", 0)};
  const bool is_centred = n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  Value& corners =
      n.chain(n.input_of_rank(1, 2, 2), {{mul, {n.real("spatial_scale", 1)}}, {sub, {is_centred ? 0.5 : 0}}});
  Value& starts = pair_of(n, corners, 0);
  Value& extents = n.apply(pair_of(n, corners, 1), sub, {starts});
  return pool_regions(n, params, starts, is_centred ? extents : n.apply(extents, max, {1}), n.input(2));
}

// Each row of the regions is a picture's number and two corners, which are rounded away from zero.
Value& lower_max_roi_pool(Lowering& n) {
  using enum Function;
  n.required<Integers>("pooled_shape");
  const std::vector<int> shape = window_list(n, "pooled_shape", 2, 1);
  Value& regions = n.input_of_rank(1, 2, 2);
  Value& scaled = n.apply(n.slice(regions, 1, 1, 4), mul, {n.real("spatial_scale", 1)});
  Value& magnitudes = n.chain(scaled, {{abs}, {add, {0.5}}, {floor}});
  Value& corners = n.select(n.exact(Operation::less, scaled, 0), n.apply(magnitudes, mul, {-1}), magnitudes);
  Value& starts = pair_of(n, corners, 0);
  return pool_regions(n, {.kind = schema::RegionKind::max_of_pixels, .rows = shape[0], .columns = shape[1]}, starts,
                      n.chain(pair_of(n, corners, 1), {{sub, {starts}}, {add, {1}}, {max, {1}}}),
                      n.slice(regions, 1, 0, 1));
}

constexpr Operator detection_table[] = {
    {"MaxRoiPool", lower_max_roi_pool},
    {"NonMaxSuppression", lower_non_max_suppression},
    {"RoiAlign", lower_roi_align},
};

}  // namespace

Family detection_operators() { return detection_table; }

}  // namespace nopal::importer
