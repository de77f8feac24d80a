// Operators that move elements by a pattern which the shapes alone decide.
#include "formats/onnx/estimates.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/run_time_sizes.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

// The size that -1 stands for. Sizes on both sides cancel first, so that symbols need no division.
Dim remaining_size(const Value& x, const Sizes& others) {
  Sizes own = sizes_of(x);
  Dim divisor = 1;
  for (const Dim size : others) {
    const auto same = std::ranges::find(own, size);
    if (same == own.end()) {
      divisor = divisor * size;
    } else {
      own.erase(same);
    }
  }
  if (divisor == 0) throw Error("its shape has both 0 and -1");
  return checked_shape(own).count() / divisor;
}

// Of a new shape that is not all known when converting. A single unknown size is whatever remains.
Sizes run_time_shape(Lowering& n, const Value& x, bool zero_copies) {
  using enum Operation;
  std::vector<Value*> numbers = scalars_of(n, n.input(1));
  Sizes sizes;
  Axes unknown;
  for (const Value* number : numbers) {
    const std::optional<Dim> size = size_if_known(n, *number);
    if (!size) unknown.push_back(static_cast<int>(sizes.size()));
    sizes.push_back(size.value_or(-1));
  }
  if (std::ranges::count(sizes, -1) <= 1) return sizes;

  Value* product = &n.size(-1);  // of the others, where one is -1
  for (int axis = 0; axis < std::ssize(numbers); ++axis) {
    Value*& number = numbers[axis];
    if (zero_copies && axis < x.rank())
      number = &n.select(n.exact(equal, *number, 0), n.size(x.shape()[axis]), *number);
    product = &n.exact(multiply, *product, *number);
  }
  Value& remaining = n.exact(divide, n.size(x.shape().count()), n.exact(max, *product, 1));
  for (const int axis : unknown) {
    Value& number = n.select(n.exact(less, *numbers[axis], 0), remaining, *numbers[axis]);
    sizes[axis] = run_time_size(n, number, axis, x.shape().count());
  }
  return sizes;
}

Value& lower_reshape(Lowering& n) {
  Value& x = n.input();
  const bool zero_copies = !n.flag("allowzero");
  Sizes sizes = n.known(n.input(1)) ? n.sizes_input(1) : run_time_shape(n, x, zero_copies);
  for (int axis = 0; zero_copies && axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 0) sizes[axis] = x.shape()[resolve_axis(axis, x.rank())];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = remaining_size(x, joined<Dim>({{sizes.begin(), open}, {open + 1, sizes.end()}}));
  }
  return n.reshape(x, sizes);
}

Value& lower_flatten(Lowering& n) {
  Value& x = n.input();
  const int64_t given = n.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : resolve_axis(given, x.rank());
  return n.reshape(x, {x.shape().count(0, axis), x.shape().count(axis, x.rank())});
}

Value& lower_squeeze(Lowering& n) {
  Value& x = n.input();
  const Sizes given = n.list("axes", 1, 13).value_or(Sizes());
  Axes axes = resolve_axes(given, x.rank());
  for (int axis = 0; given.empty() && axis < x.rank(); ++axis) {
    if (x.shape()[axis].lower() <= 1 && fixed(x.shape()[axis]) == 1) axes.push_back(axis);
  }
  for (const int axis : axes) {
    if (x.shape()[axis].lower() > 1) throw Error("axis {} of {} is not of size 1", axis, to_string(x.shape()));
  }
  return n.without_axes(x, axes);
}

Value& lower_unsqueeze(Lowering& n) {
  const std::optional<Sizes> given = n.list("axes", 1, 13);
  if (!given) throw Error("its axes are missing");
  Sizes sizes = sizes_of(n.input());
  Axes axes = resolve_axes(*given, static_cast<int>(sizes.size() + given->size()));
  std::ranges::sort(axes);
  for (const int axis : axes) sizes.insert(sizes.begin() + axis, 1);
  return n.reshape(n.input(), sizes);
}

Value& lower_transpose(Lowering& n) {
  Value& x = n.input();
  if (const auto perm = n.attribute<Integers>("perm")) {
    return n.transpose(x, resolve_axes({perm->begin(), perm->end()}, x.rank()));
  }
  const Axes axes = axes_between(0, x.rank());
  return n.transpose(x, {axes.rbegin(), axes.rend()});
}

Value& lower_concat(Lowering& n) {
  std::vector<Value*> pieces = n.inputs();
  Value* first = pieces[0];
  const int axis = resolve_axis(n.required<int64_t>("axis"), std::ranges::max(pieces, {}, &Value::rank)->rank());
  std::erase_if(pieces, [&](const Value* piece) {
    return piece->shape() == Shape{0} || (axis < piece->rank() && piece->shape()[axis] == 0);
  });
  if (pieces.empty()) return *first;
  // A first piece that is empty still says how the other sizes are spelt, which a loop that appends to it relies on.
  Value& y = n.concat(pieces, axis);
  Sizes sizes = sizes_of(y);
  for (int other = 0; first->rank() == y.rank() && other < y.rank(); ++other) {
    if (other != axis && !sizes[other].is_constant() && !first->shape()[other].is_constant())
      sizes[other] = first->shape()[other];
  }
  return n.broadcast(y, sizes);
}

// Equal parts, with a smaller last one if need be.
Sizes equal_parts(Dim size, int64_t count) {
  Sizes parts(count, (size + (count - 1)) / count);
  parts.back() = size - parts[0] * (count - 1);
  return parts;
}

Value& lower_split(Lowering& n) {
  Value& x = n.input();
  const int axis = n.axis(0, x.rank());
  const auto count = static_cast<int64_t>(n.output_count());
  const Sizes parts = n.has_input(1) && !n.known(n.input(1))
                          ? run_time_sizes(n, n.input(1), x.shape()[axis])
                          : n.list("split", 1, 13).value_or(equal_parts(x.shape()[axis], count));
  if (std::ssize(parts) != count || n.integer("num_outputs", count) != count) {
    throw Error("its {} outputs are not as many as its parts", count);
  }
  std::vector<Value*> pieces;
  Dim start = 0;
  for (const Dim part : parts) {
    pieces.push_back(&n.slice(x, axis, start, part));
    n.set_output(pieces.size() - 1, *pieces.back());
    start = start + part;
  }
  const Dim rest = x.shape()[axis] - start;
  if (rest.lower() > 0) throw Error("its parts don't cover axis {} of {}", axis, to_string(x.shape()));
  return *pieces[0];
}

// Where a slice starts or ends: a size, or else an i64 scalar.
struct SliceBound {
  std::optional<Dim> size;
  Value* number = nullptr;

  Value& value(Lowering& n) const { return size ? n.size(*size) : *number; }
};

std::vector<SliceBound> slice_bounds(Lowering& n, std::string_view name, size_t index) {
  std::vector<SliceBound> bounds;
  if (n.has_input(index) && !n.known(n.input(index))) {
    for (Value* number : scalars_of(n, n.input(index))) bounds.push_back({size_if_known(n, *number), number});
    return bounds;
  }
  const std::optional<Sizes> sizes = n.list(name, index, 10);
  if (!sizes) throw Error("its {} are missing", name);
  for (const Dim size : *sizes) bounds.push_back({size});
  return bounds;
}

// Counted from the start, and kept within lowest..highest.
SliceBound clamped_bound(Lowering& n, const SliceBound& bound, Dim size, Dim lowest, Dim highest) {
  if (!bound.size || (bound.size->lower() < 0 && bound.size->upper() >= 0)) {
    Value& given = bound.value(n);
    Value& from_end = n.exact(Operation::add, n.exact(Operation::min, given, 0), n.size(size));
    Value& index = n.select(n.exact(Operation::less, given, 0), from_end, given);
    return {.number = &n.exact(Operation::min, n.exact(Operation::max, index, n.size(lowest)), n.size(highest))};
  }
  const Dim index = *bound.size;
  if (index.lower() >= size.upper()) return {highest};
  if (index.upper() < -size.upper()) return {min(lowest, highest)};
  return {min(max(index.upper() < 0 ? index + size : index, lowest), highest)};
}

// The most elements from one bound to the other: few in x[i : i + 4], wherever i may be.
Dim longest_slice(Lowering& n, const SliceBound& first, const SliceBound& last, Dim size, int step) {
  const Source from = estimate_elements(n.workspace(), first.value(n)).front().source,
               to = estimate_elements(n.workspace(), last.value(n)).front().source;
  const int64_t distance = step > 0 ? to.offset - from.offset : from.offset - to.offset;
  const bool are_tied = from.tensor != nullptr && from.tensor == to.tensor && from.position == to.position;
  return ((are_tied && distance >= 0 ? min(size, distance) : size) + (std::abs(step) - 1)) / std::abs(step);
}

// The first index and the count.
std::pair<Dim, Dim> slice_along(Lowering& n, int axis, const SliceBound& first, const SliceBound& last, int step) {
  const Dim size = n.input().shape()[axis], highest = step > 0 ? size : size - 1;
  const SliceBound start = clamped_bound(n, first, size, 0, highest),
                   end = clamped_bound(n, last, size, step > 0 ? 0 : -1, highest);
  const int stride = std::abs(step);
  if (start.size && end.size) {
    const Dim span = step > 0 ? *end.size - *start.size : *start.size - *end.size;
    return {*start.size, max((span + (stride - 1)) / stride, 0)};
  }
  Value& span = n.exact(Operation::subtract, (step > 0 ? end : start).value(n), (step > 0 ? start : end).value(n));
  Value& steps =
      n.exact(Operation::max, n.exact(Operation::divide, n.exact(Operation::add, span, stride - 1), stride), 0);
  const Dim count = run_time_size(n, steps, axis, longest_slice(n, first, last, size, step));
  if (start.size) return {*start.size, count};
  return {run_time_size(n, n.exact(Operation::max, *start.number, 0), fmt::format("{}.start", axis), size), count};
}

Value& lower_slice(Lowering& n) {
  Value& x = n.input();
  const std::vector<SliceBound> firsts = slice_bounds(n, "starts", 1), lasts = slice_bounds(n, "ends", 2);
  const std::optional<Sizes> given = n.list("axes", 3, 10);
  const Axes axes =
      given ? resolve_axes(*given, x.rank()) : axes_between(0, std::min<int>(std::ssize(firsts), x.rank()));
  const Integers strides = n.has_input(4) ? n.integers_input(4) : Integers(axes.size(), 1);
  if (firsts.size() != axes.size() || lasts.size() != axes.size() || strides.size() != axes.size()) {
    throw Error("its starts, ends, axes and steps differ in length");
  }
  Sizes starts(x.rank()), counts = sizes_of(x);
  std::vector<int> steps(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int step = static_cast<int>(std::clamp<int64_t>(strides[i], -INT32_MAX, INT32_MAX));
    if (step == 0) throw Error("a step is 0");
    const auto [start, count] = slice_along(n, axes[i], firsts[i], lasts[i], step);
    starts[axes[i]] = count == 0 ? 0 : start;
    counts[axes[i]] = count;
    steps[axes[i]] = count.upper() > 1 ? step : 1;
  }
  return n.slice(x, starts, counts, steps);
}

schema::PadMode pad_mode(std::string_view mode) {
  using enum schema::PadMode;
  if (mode == "constant") return constant;
  if (mode == "edge") return edge;
  return mode == "reflect" ? reflect : wrap;
}

// A negative amount crops. It may cut into a constant fill, but the other modes repeat only what is left.
Value& lower_pad(Lowering& n) {
  Value& x = n.input();
  const schema::PadMode mode = pad_mode(n.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const Axes axes = n.has_input(3) ? resolve_axes(n.sizes_input(3), x.rank()) : axes_between(0, x.rank());
  const Sizes pads = n.opset() >= 11 ? n.any_sizes_input(1) : n.list("pads", 1, 11).value_or(Sizes());
  if (pads.size() != 2 * axes.size()) throw Error("it has {} pads for {} axes", pads.size(), axes.size());

  Sizes before(x.rank()), after(x.rank()), starts(x.rank()), counts = sizes_of(x);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim first = pads[i], last = pads[axes.size() + i];
    before[axes[i]] = max(first, 0);
    after[axes[i]] = max(last, 0);
    starts[axes[i]] = max(0 - first, 0);
    counts[axes[i]] = counts[axes[i]] + min(first, 0) + min(last, 0);
  }
  const bool has_fill = n.has_input(2) && n.input(2).shape().count() != 0;
  const Operand fill = has_fill ? Operand(n.reshape(n.input(2), {})) : n.real("value", 0);
  if (mode != schema::PadMode::constant) {
    return n.add({schema::PadT{.mode = mode}, {&n.slice(x, starts, counts)}, joined({before, after})});
  }
  for (const int axis : axes) counts[axis] = counts[axis] + before[axis] + after[axis];
  return n.slice(n.pad(x, before, after, fill), starts, counts);
}

Value& lower_center_crop_pad(Lowering& n) {
  Value* x = &n.input();
  const std::optional<Integers> given = n.attribute<Integers>("axes");
  const Axes axes = given ? resolve_axes({given->begin(), given->end()}, x->rank()) : axes_between(0, x->rank());
  const Sizes sizes = n.any_sizes_input(1);
  if (sizes.size() != axes.size()) throw Error("it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x->shape()[axes[i]], kept = min(size, sizes[i]), added = sizes[i] - kept;
    x = &n.pad(n.slice(*x, axes[i], (size - kept) / 2, kept), axes[i], added / 2, added - added / 2, 0);
  }
  return *x;
}

// Along an axis that the input already has, only a size that may be 1 can grow.
Value& lower_expand(Lowering& n) {
  Value& x = n.input();
  const std::vector<Value*> numbers = scalars_of(n, n.input(1));
  const int count = static_cast<int>(numbers.size());
  Sizes sizes = joined({Sizes(std::max(count - x.rank(), 0), 1), sizes_of(x)});
  for (int i = 0; i < count; ++i) {
    const int axis = static_cast<int>(sizes.size()) - count + i;
    const Dim own = sizes[axis];
    const std::optional<Dim> given = size_if_known(n, *numbers[i]);
    if (own == 1) {
      sizes[axis] = run_time_size(n, *numbers[i], axis);
    } else if (given && given->is_constant() && *given != 1) {
      sizes[axis] = *given;
    } else if (given != own && given != Dim(1) && own.lower() <= 1 && own.upper() >= 1) {
      Value& grown = n.select(n.exact(Operation::equal, n.size(own), 1), *numbers[i], n.size(own));
      sizes[axis] = run_time_size(n, grown, axis);
    }
  }
  return n.broadcast(x, sizes);
}

Value& lower_tile(Lowering& n) {
  Value* x = &n.input();
  const Sizes repeats = n.any_sizes_input(1);
  if (std::ssize(repeats) != x->rank()) throw Error("it has {} repeats for {} axes", repeats.size(), x->rank());
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Dim outer = x->shape().count(0, axis), inner = x->shape().count(axis, x->rank());
    Sizes sizes = sizes_of(*x);
    sizes[axis] = sizes[axis] * repeats[axis];
    x = &n.reshape(n.broadcast(n.reshape(*x, {outer, 1, inner}), {outer, repeats[axis], inner}), sizes);
  }
  return *x;
}

// This and its inverse work channels-last, as the convolutions around them do.
Value& lower_depth_to_space(Lowering& n) {
  Value& x = n.channels_last(n.input_of_rank(0, 4, 4));
  const Dim block = small_integer(n.required<int64_t>("blocksize"), "blocksize");
  const Dim batch = x.shape()[0], height = x.shape()[1], width = x.shape()[2], depth = x.shape()[3] / (block * block);
  const Sizes result{batch, height * block, width * block, depth};
  return n.channels_first(
      n.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? n.rearrange(x, {batch, height, width, block, block, depth}, {0, 1, 3, 2, 4, 5}, result)
          : n.rearrange(x, {batch, height, width, depth, block, block}, {0, 1, 4, 2, 5, 3}, result));
}

Value& lower_space_to_depth(Lowering& n) {
  Value& x = n.channels_last(n.input_of_rank(0, 4, 4));
  const Dim block = small_integer(n.required<int64_t>("blocksize"), "blocksize");
  const Dim batch = x.shape()[0], height = x.shape()[1] / block, width = x.shape()[2] / block, depth = x.shape()[3];
  const Axes perm = n.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 1, 3, 2, 4, 5} : Axes{0, 1, 3, 5, 2, 4};
  return n.channels_first(
      n.rearrange(x, {batch, height, block, width, block, depth}, perm, {batch, height, width, depth * block * block}));
}

constexpr Operator shape_table[] = {
    {"CenterCropPad", lower_center_crop_pad},
    {"Concat", lower_concat},
    {"DepthToSpace", lower_depth_to_space},
    {"Expand", lower_expand},
    {"Flatten", lower_flatten},
    {"Pad", lower_pad},
    {"Reshape", lower_reshape},
    {"Slice", lower_slice},
    {"SpaceToDepth", lower_space_to_depth},
    {"Split", lower_split},
    {"Squeeze", lower_squeeze},
    {"Tile", lower_tile},
    {"Transpose", lower_transpose},
    {"Unsqueeze", lower_unsqueeze},
};

}  // namespace

Family shape_operators() { return shape_table; }

}  // namespace nopal::importer
