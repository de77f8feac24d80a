#include "formats/onnx/operators/filters.h"

#include <cmath>

namespace nopal::importer {
namespace {

Value& filter_weights(Emitter& n, Value& distance, const Filter& filter) {
  using enum Function;
  if (!filter.cubic_coefficient) return n.chain(distance, {{sub_from, {1}}, {max, {0}}});
  Value& d = n.apply(distance, min, {2});
  const float a = *filter.cubic_coefficient;
  Value& near = n.chain(d, {{affine, {a + 2, -(a + 3)}}, {mul, {d}}, {affine, {d, 1}}});
  Value& far = n.chain(d, {{sub, {5}}, {affine, {d, 8}}, {affine, {d, -4}}, {mul, {a}}});
  return n.select(n.exact(Operation::less_equal, d, 1), near, far);
}

}  // namespace

Taps taps_around(Emitter& n, Value& coordinates, const Filter& filter) {
  using enum Function;
  const float reach = std::ceil((filter.cubic_coefficient ? 2.0F : 1.0F) / filter.narrowing);
  Value& centres = n.with_trailing_axes(coordinates, 1);
  Value& positions =
      n.chain(centres, {{floor}, {sub, {reach - 1}}, {add, {n.real_range(2 * static_cast<int64_t>(reach))}}});
  Value& distance = n.chain(positions, {{sub, {centres}}, {abs}, {mul, {filter.narrowing}}});
  return {positions, filter_weights(n, distance, filter)};
}

Value& is_inside(Emitter& n, Value& x, Dim size) {
  return n.exact(Operation::equal, x, n.apply(x, Function::clamp, {0, n.real_size(size - 1)}));
}

}  // namespace nopal::importer
