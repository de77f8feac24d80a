#include "formats/onnx/lowering.h"

#include "formats/onnx/run_time_sizes.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

Unsupported computed_at_run_time(const Value& value) {
  return Unsupported("its input '{}' is computed at run time, and must be known when converting", value.name);
}

}  // namespace

Lowering::Lowering(Workspace& workspace, std::string name, NodeContext context)
    : Emitter(workspace, std::move(name)), context_(std::move(context)), outputs_(context_.wanted.size()) {}

Value& Lowering::input(size_t index) const {
  if (!has_input(index)) throw Error("its input {} is missing", index);
  return *context_.inputs[index];
}

Value& Lowering::input_of_rank(size_t index, int lowest, int highest) const {
  Value& x = input(index);
  if (x.rank() < lowest || x.rank() > highest) {
    throw Error("its input '{}' has the shape {}, where {} {} axes are needed", x.name, to_string(x.shape()),
                x.rank() < lowest ? "at least" : "at most", x.rank() < lowest ? lowest : highest);
  }
  return x;
}

std::vector<Value*> Lowering::inputs() const {
  std::vector<Value*> all{&input(0)};
  for (size_t index = 1; index < input_count(); ++index) all.push_back(&input(index));
  return all;
}

Operand Lowering::input_or(size_t index, double fallback) const {
  return has_input(index) ? Operand(input(index)) : Operand(fallback);
}

Sizes Lowering::sizes_input(size_t index) const {
  const Value& x = input(index);
  if (is_float(x.type.element)) throw Error("its input '{}' holds floats, where integers are needed", x.name);
  if (std::optional<Sizes> sizes = known(x)) return *sizes;
  throw computed_at_run_time(x);
}

Sizes Lowering::any_sizes_input(size_t index) {
  Value& x = input(index);
  return is_float(x.type.element) || known(x) ? sizes_input(index) : run_time_sizes(*this, x);
}

Dim Lowering::size_input(size_t index) const {
  if (input(index).shape().count() != 1) throw Error("its input '{}' is not a single number", input(index).name);
  return sizes_input(index)[0];
}

Integers Lowering::integers_input(size_t index) const {
  Integers integers;
  for (const Dim size : sizes_input(index)) integers.push_back(fixed(size));
  return integers;
}

std::vector<float> Lowering::reals_input(size_t index) const {
  if (!input(index).is_constant()) throw computed_at_run_time(input(index));
  const Array reals = nopal::cast(input(index).constant(), ElementType::f32);
  return {reals.values<float>().begin(), reals.values<float>().end()};
}

int Lowering::axis(int64_t fallback, int rank) { return resolve_axis(integer("axis", fallback), rank); }

std::string_view Lowering::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::optional<std::string> given = attribute<std::string>(name);
  const auto* found = given && !given->empty() ? std::ranges::find(choices, *given) : choices.begin();
  if (found == choices.end()) throw Unsupported("{} '{}' is not supported", name, given.value_or(""));
  return *found;
}

std::optional<Sizes> Lowering::list(std::string_view name, size_t index, int64_t since) {
  if (opset() >= since) return has_input(index) ? std::optional(sizes_input(index)) : std::nullopt;
  if (has_input(index)) throw Error("its '{}' is an input, which opset {} doesn't allow", name, opset());
  const std::optional<Integers> integers = attribute<Integers>(name);
  return integers ? std::optional(Sizes(integers->begin(), integers->end())) : std::nullopt;
}

void Lowering::disregard(std::initializer_list<std::string_view> names) { asked_.insert(names); }

std::vector<Value*> Lowering::inline_graph(std::string_view name, const std::vector<Value*>& arguments) {
  return context_.inline_graph(*required<std::shared_ptr<const OnnxGraph>>(name), arguments);
}

void Lowering::set_output(size_t index, Value& value) {
  if (index < output_count()) outputs_[index] = &value;
}

std::vector<Value*> Lowering::finish() {
  for (const auto& entry : context_.attributes) {
    if (!asked_.contains(entry.first)) throw Unsupported("its attribute '{}' is not supported", entry.first);
  }
  for (size_t index = 0; index < output_count(); ++index) {
    if (wants(index) && outputs_[index] == nullptr) throw Unsupported("its output {} is not supported", index);
  }
  return outputs_;
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw Error("axis {} is out of range for {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(const Sizes& axes, int rank) {
  Axes resolved;
  for (const Dim given : axes) {
    const int axis = resolve_axis(fixed(given), rank);
    if (std::ranges::count(resolved, axis) != 0) throw Error("axis {} is listed twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

int64_t fixed(Dim size) {
  if (!size.is_constant())
    throw Unsupported("the size {} must be fixed here, as --input-shape makes it", to_string(size));
  return size.upper();
}

int small_integer(int64_t value, std::string_view what, int lowest) {
  constexpr int64_t highest = 1 << 24;
  if (value < lowest || value > highest) throw Error("its {} is {}, outside {}..{}", what, value, lowest, highest);
  return static_cast<int>(value);
}

}  // namespace nopal::importer
