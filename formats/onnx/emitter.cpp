#include "formats/onnx/emitter.h"

#include <numeric>

#include "lib/ir/builder.h"
#include "lib/ir/interpret.h"

namespace nopal::importer {
namespace {

bool all_are(const Sizes& sizes, Dim size) { return std::ranges::count(sizes, size) == std::ssize(sizes); }

Array array_of(const Sizes& sizes, const Type& type) {
  std::vector<int64_t> shape, values;
  for (const Dim size : type.shape) shape.push_back(size.upper());
  for (const Dim size : sizes) values.push_back(size.upper());
  return cast(Array::of(shape, values), type.element);
}

Axes moving(int rank, int from, int to) {
  Axes perm = axes_between(0, rank);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return perm;
}

// The type of whichever is a tensor.
ElementType common_element(const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (Value* const* value = std::get_if<Value*>(&operand->source)) return (*value)->type.element;
  }
  return ElementType::f32;
}

}  // namespace

Axes axes_between(int first, int last) {
  Axes axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Sizes sizes_of(const Value& x, int first, int last) { return {x.shape().begin() + first, x.shape().begin() + last}; }
Sizes sizes_of(const Value& x) { return sizes_of(x, 0, x.rank()); }

Value& Emitter::add(Computation computation) {
  reconcile_sizes(computation);
  const Type type = infer_types(computation).front();
  if (is_small(type.shape) && is_foldable(computation)) return constant(fold(computation).front());
  std::optional<Sizes> sizes = workspace_.known.deduce(computation, type);
  if (sizes && std::ranges::all_of(*sizes, &Dim::is_constant)) return constant(array_of(*sizes, type));
  Value& result = workspace_.graph.add(name_, std::move(computation));
  if (sizes) workspace_.known.record(result, std::move(*sizes));
  return result;
}

Value& Emitter::constant(Array array) { return workspace_.graph.add_constant(name_, std::move(array)); }

Value& Emitter::load(const OnnxTensor& tensor, ExternalFiles& files) {
  Value& loaded = constant(load_tensor(tensor, files));
  if (importer::is_four_bit(tensor.data_type)) workspace_.four_bit.insert(&loaded);
  return loaded;
}

Value& Emitter::as_four_bit(Value& bytes) {
  Value& copy = add({schema::ReshapeT{}, {&bytes}, sizes_of(bytes)});
  workspace_.four_bit.insert(&copy);
  return copy;
}

Value& Emitter::number(double value, ElementType element) {
  return constant(nopal::cast(Array::scalar(value), element));
}

Value& Emitter::value_of(const Operand& operand, ElementType element) {
  if (Value* const* value = std::get_if<Value*>(&operand.source)) return **value;
  return number(std::get<double>(operand.source), element);
}

Value& Emitter::range(Dim count, Dim start, int64_t step) {
  return add({schema::IotaT{}, {&constant(Array::scalar(step))}, {count, start}});
}

Value& Emitter::size(Dim size) {
  return size.is_constant() ? constant(Array::scalar(size.upper())) : reshape(range(1, size), {});
}

Value& Emitter::size_list(const Sizes& sizes) {
  std::vector<Value*> pieces;
  for (const Dim size : sizes) pieces.push_back(&range(1, size));
  return pieces.empty() ? range(0) : concat(pieces, 0);
}

Value& Emitter::chain(Value& x, const std::vector<Step>& steps) {
  Computation computation{schema::ElementwiseT{}, {&x}};
  for (const Step& step : steps) {
    Stage& stage = computation.stages.emplace_back(Stage{step.function});
    for (const Operand& operand : step.operands) stage.operands.push_back(&value_of(operand));
  }
  for (const Value* input : all_inputs(computation)) {
    if (!is_float(input->type.element)) throw Unsupported("it takes floats, not {}", name_of(input->type.element));
  }
  return add(std::move(computation));
}

Value& Emitter::apply(Value& x, Function function, std::vector<Operand> operands) {
  return chain(x, {{function, std::move(operands)}});
}

Value& Emitter::reduce(Value& x, ReduceKind kind, Axes axes) {
  if (!is_float(x.type.element)) throw Unsupported("it takes floats, not {}", name_of(x.type.element));
  std::ranges::sort(axes);
  return axes.empty() ? x : add({schema::ReduceT{.kind = kind, .axes = axes}, {&x}});
}

Value& Emitter::softmax(Value& x, int axis, bool log) {
  const int last = x.rank() - 1;
  return move_axis(add({schema::SoftmaxT{.log = log}, {&move_axis(x, axis, last)}}), last, axis);
}

Value& Emitter::matmul_transposed(Value& a, Value& b) {
  if (!is_float(a.type.element)) throw Unsupported("it takes floats, not {}", name_of(a.type.element));
  return add({schema::MatmulT{}, {&a, &b}});
}

Value& Emitter::cast(Value& x, ElementType element) {
  return x.type.element == element ? x : add({schema::CastT{.to = static_cast<uint8_t>(element)}, {&x}});
}

Value& Emitter::exact(Operation operation, const Operand& a, const Operand& b) {
  const ElementType element = common_element(a, b);
  return add({schema::ArithmeticT{.operation = operation}, {&value_of(a, element), &value_of(b, element)}});
}

Value& Emitter::select(Value& condition, const Operand& yes, const Operand& no) {
  const ElementType element = common_element(yes, no);
  return add({schema::SelectT{}, {&condition, &value_of(yes, element), &value_of(no, element)}});
}

Value& Emitter::reshape(Value& x, const Sizes& sizes) {
  const Shape shape = checked_shape(sizes);
  if (shape == x.shape()) return x;
  if (x.is_constant() && shape.is_constant()) return Builder{workspace_.graph, name_}.reshape(x, shape);
  return add({schema::ReshapeT{}, {&x}, sizes});
}

Value& Emitter::with_trailing_axes(Value& x, int count) {
  return reshape(x, joined({sizes_of(x), Sizes(std::max(count, 0), 1)}));
}

Value& Emitter::without_axes(Value& x, const Axes& axes) {
  Sizes kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(x.shape()[axis]);
  }
  return reshape(x, kept);
}

Value& Emitter::broadcast(Value& x, const Sizes& sizes) {
  return checked_shape(sizes) == x.shape() ? x : add({schema::BroadcastT{}, {&x}, sizes});
}

Value& Emitter::transpose(Value& x, const Axes& perm) {
  return perm == axes_between(0, x.rank()) ? x : add({schema::TransposeT{.perm = perm}, {&x}});
}

Value& Emitter::move_axis(Value& x, int from, int to) { return transpose(x, moving(x.rank(), from, to)); }

Value& Emitter::move_weights_axis(Value& weights, int from, int to) {
  if (!weights.is_constant()) return move_axis(weights, from, to);
  const Axes perm = moving(weights.rank(), from, to);
  Value*& moved = workspace_.transposed_weights[{&weights, perm}];
  if (moved == nullptr) moved = &Builder{workspace_.graph, name_}.transpose(weights, perm);
  return *moved;
}

Value& Emitter::rearrange(Value& x, const Sizes& split, const Axes& perm, const Sizes& result) {
  Sizes kept;
  Axes renumbered, order;
  for (const Dim size : split) {
    renumbered.push_back(static_cast<int>(kept.size()));
    if (size != 1) kept.push_back(size);
  }
  for (const int axis : perm) {
    if (split[axis] != 1) order.push_back(renumbered[axis]);
  }
  if (std::ranges::is_sorted(order)) return reshape(x, result);
  return reshape(transpose(reshape(x, kept), order), result);
}

Value& Emitter::slice(Value& x, const Sizes& starts, const Sizes& counts, const std::vector<int>& steps) {
  const bool dense = std::ranges::count(steps, 1) == std::ssize(steps);
  if (dense && all_are(starts, 0) && counts == sizes_of(x)) return x;
  return add({schema::SliceT{.step = dense ? std::vector<int>() : steps}, {&x}, joined({starts, counts})});
}

Value& Emitter::slice(Value& x, int axis, Dim start, Dim count, int step) {
  Sizes starts(x.rank()), counts = sizes_of(x);
  std::vector<int> steps(x.rank(), 1);
  starts[axis] = count == 0 ? 0 : start;
  counts[axis] = count;
  steps[axis] = step;
  return slice(x, starts, counts, steps);
}

Value& Emitter::concat(const std::vector<Value*>& pieces, int axis) {
  return pieces.size() == 1 ? *pieces[0] : add({schema::ConcatT{.axis = axis}, pieces});
}

Value& Emitter::pad(Value& x, const Sizes& before, const Sizes& after, const Operand& fill) {
  if (all_are(before, 0) && all_are(after, 0)) return x;
  return add({schema::PadT{}, {&x, &value_of(fill, x.type.element)}, joined({before, after})});
}

Value& Emitter::pad(Value& x, int axis, Dim before, Dim after, const Operand& fill) {
  Sizes befores(x.rank()), afters(x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, fill);
}

Value& Emitter::gather(Value& x, int axis, const std::vector<Value*>& indices) {
  return add({schema::GatherT{.axis = axis}, joined<Value*>({{&x}, indices})});
}

}  // namespace nopal::importer
