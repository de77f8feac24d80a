#include "passes/selection/walking_kernels.h"

#include <algorithm>
#include <initializer_list>

#include "lib/kernels/walk_params.h"

namespace nopal {
namespace {

static_assert(static_cast<int>(kernels::ExactOperation::bit_xor) == static_cast<int>(schema::Operation::bit_xor));
static_assert(static_cast<int>(kernels::PadParams::wrap) == static_cast<int>(schema::PadMode::wrap));

template <class T>
bool is_among(T value, std::initializer_list<T> choices) {
  return std::ranges::count(choices, value) > 0;
}

Binding bind_walk(const Binder& binder, std::string_view driver, int axis = 0,
                  schema::Operation operation = schema::Operation::replace) {
  Binding binding = binder.bind(driver, kernels::AxisParams{axis, static_cast<kernels::ExactOperation>(operation)});
  binding.state_bytes = kernels::walk_state_bytes;
  return binding;
}

Binding bind_copy(const Binder& binder, const Node& node, kernels::CopyParams::Kind kind,
                  const std::vector<int>& values) {
  kernels::CopyParams params{kind};
  std::ranges::fill(params.values, 1);  // a slice's absent steps
  std::ranges::copy(values, params.values);
  Binding binding = binder.bind("copy", params);
  binding.state_bytes *= node.inputs().size();
  return binding;
}

bool has_arithmetic_kernel(ElementType element, schema::Operation operation) {
  using enum schema::Operation;
  if (is_among(operation, {replace, power, shift_left, shift_right})) return false;
  if (element == ElementType::boolean)
    return is_among(operation, {equal, less, less_equal, min, max, bit_and, bit_or, bit_xor});
  if (element == ElementType::f32) return !is_among(operation, {modulo, remainder});
  return is_among(element, {ElementType::i64, ElementType::i32, ElementType::u8});
}

bool has_cast_kernel(ElementType from, ElementType to) {
  using enum ElementType;
  if (from == f16 || to == f16) return from == f32 || to == f32;
  return is_among(from, {f32, i64, i32, i8, u8, boolean}) && is_among(to, {f32, i64, i32, i8, u8, boolean});
}

bool is_common_number(const Value& value) {
  return is_among(value.type.element, {ElementType::f32, ElementType::i32, ElementType::i64});
}

MaybeBinding bind_arithmetic(const Binder& binder, const Node& node) {
  const schema::Operation operation = node.op().get<schema::Arithmetic>().operation;
  if (!has_arithmetic_kernel(node.input().type.element, operation))
    return untuned("no kernel has this operation for this type");
  return bind_walk(binder, "arithmetic", 0, operation);
}

MaybeBinding bind_scatter(const Binder& binder, const Node& node) {
  using enum schema::Operation;
  const schema::ScatterT params = node.op().get<schema::Scatter>();
  if (node.inputs().size() > 2 + kernels::most_indices) return untuned("it has more than 6 index tensors");
  const bool combines_floats =
      node.input().type.element == ElementType::f32 && is_among(params.operation, {add, multiply, min, max});
  if (params.operation != replace && !combines_floats) return untuned("no kernel has this operation for this type");
  return bind_walk(binder, "scatter", params.axis, params.operation);
}

MaybeBinding bind_scan(const Binder& binder, const Node& node) {
  const schema::ScanT params = node.op().get<schema::Scan>();
  if (!is_common_number(node.input()) ||
      !is_among(params.operation, {schema::Operation::add, schema::Operation::multiply}))
    return untuned("no kernel has this operation for this type");
  return bind_walk(binder, "scan", params.axis, params.operation);
}

}  // namespace

MaybeBinding select_walking_kernel(const Binder& binder, const Node& node) {
  using kernels::CopyParams;
  const Op& op = node.op();
  switch (op.primitive()) {
    case schema::Primitive::Reshape: return binder.bind("reshape", 0);
    case schema::Primitive::Transpose:
      return bind_copy(binder, node, CopyParams::transpose, op.get<schema::Transpose>().perm);
    case schema::Primitive::Slice: return bind_copy(binder, node, CopyParams::slice, op.get<schema::Slice>().step);
    case schema::Primitive::Concat: return bind_copy(binder, node, CopyParams::concat, {op.get<schema::Concat>().axis});
    case schema::Primitive::Broadcast: return bind_copy(binder, node, CopyParams::broadcast, {});
    case schema::Primitive::Pad:
      return binder.bind("pad", kernels::PadParams{static_cast<kernels::PadParams::Mode>(op.get<schema::Pad>().mode)});
    case schema::Primitive::Iota: return binder.bind("iota", 0);
    case schema::Primitive::Arithmetic: return bind_arithmetic(binder, node);
    case schema::Primitive::Select: return bind_walk(binder, "select");
    case schema::Primitive::Cast:
      if (has_cast_kernel(node.input().type.element, node.output().type.element)) return bind_walk(binder, "cast");
      return untuned("no kernel casts between these types");
    case schema::Primitive::Scan: return bind_scan(binder, node);
    case schema::Primitive::Gather:
      if (node.inputs().size() > 1 + kernels::most_indices) return untuned("it has more than 6 index tensors");
      return bind_walk(binder, "gather", op.get<schema::Gather>().axis);
    case schema::Primitive::Scatter: return bind_scatter(binder, node);
    case schema::Primitive::Resize: return bind_walk(binder, "resize", op.get<schema::Resize>().axis);
    case schema::Primitive::TopK:
      if (!is_common_number(node.input())) return untuned("its input is not f32, i32 or i64");
      return binder.bind("top_k", kernels::TopKParams{op.get<schema::TopK>().smallest ? 1 : 0});
    case schema::Primitive::Suppress: return binder.bind("suppress", 0);
    case schema::Primitive::RegionPool:
      if (op.get<schema::RegionPool>().kind != schema::RegionKind::average) return untuned("it takes maxima");
      return binder.bind("region_average", op.get<schema::RegionPool>().samples);
    default: return std::nullopt;
  }
}

}  // namespace nopal
