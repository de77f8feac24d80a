// The operators of the user's packages. A shape rule sees a symbolic size as a number that stands for it, and computes
// with it through a callback, so the outputs' sizes are exact expressions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "formats/onnx/operators.h"
#include "lib/ir/symbolic.h"
#include "lib/ir/text.h"
#include "lib/runtime/op_packages.h"

namespace nopal::importer {
namespace {

// Of the shape rule that this thread is in, whose callback has no other way to reach them.
thread_local std::vector<Dim> variable_sizes;

nopal_op_size op_size_of(Dim size) {
  if (size.is_constant()) return {size.upper(), 0};
  variable_sizes.push_back(size);
  return {size.upper(), static_cast<int32_t>(variable_sizes.size())};
}

// Nothing for a variable size that the rule has tampered with.
std::optional<Dim> dim_of(nopal_op_size size) {
  if (size.variable == 0) return size.value;
  if (size.variable < 0 || size.variable > std::ssize(variable_sizes)) return std::nullopt;
  const Dim dim = variable_sizes[size.variable - 1];
  return dim.upper() == size.value ? std::optional(dim) : std::nullopt;
}

// No exception may cross the package's C code.
nopal_op_size compute_symbolic(nopal_op_size a, nopal_op_arithmetic operation, nopal_op_size b) {
  constexpr nopal_op_size invalid{0, -1};
  const std::optional<Dim> first = dim_of(a), second = dim_of(b);
  try {
    return first && second ? op_size_of(Dim::combine(runtime::dim_op_of(operation), *first, *second)) : invalid;
  } catch (const Error&) {
    return invalid;
  }
}

nopal_op_type op_type_of(const Value& value) {
  nopal_op_type type{.element = static_cast<nopal_element>(value.type.element),
                     .rank = value.rank(),
                     .constant = value.is_constant() ? value.constant().bytes.data() : nullptr};
  std::ranges::transform(value.shape(), type.shape, op_size_of);
  return type;
}

std::unique_ptr<schema::CustomAttributeT> custom_attribute(const std::string& name, const Attribute& value) {
  schema::CustomAttributeT stored{.name = name};
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    stored.integers = {*integer};
  } else if (const auto* integers = std::get_if<Integers>(&value)) {
    stored.integers = *integers;
  } else if (const auto* real = std::get_if<float>(&value)) {
    stored.reals = {*real};
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    stored.reals = *reals;
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    stored.text = *text;
  } else {
    throw Unsupported("its attribute '{}' is neither numbers nor one string, which are all that a package takes", name);
  }
  return std::make_unique<schema::CustomAttributeT>(std::move(stored));
}

// Optional inputs at the end are simply not there.
std::vector<Value*> custom_inputs(const Lowering& n) {
  size_t count = n.input_count();
  while (count > 0 && !n.has_input(count - 1)) --count;
  if (count == 0 || std::max(count, n.output_count()) > NOPAL_OP_MAX_TENSORS) {
    throw Unsupported("a package takes 1 to {} inputs, and as many outputs", NOPAL_OP_MAX_TENSORS);
  }
  std::vector<Value*> inputs;
  for (size_t i = 0; i < count; ++i) {
    if (!n.has_input(i)) throw Unsupported("its input {} is left out, and a package takes that only of the last", i);
    inputs.push_back(&n.input(i));
  }
  return inputs;
}

std::vector<nopal_op_type> ask_shape_rule(const schema::CustomT& params, const std::vector<Value*>& inputs,
                                          size_t output_count) {
  const Op op(params);
  runtime::OpAttributes attributes;
  if (const Fault fault = runtime::list_attributes(*op.table().primitive_as_Custom(), attributes)) {
    throw Unsupported("{}", fault);
  }
  variable_sizes.clear();
  std::vector<nopal_op_type> given, outputs(output_count, {.rank = -1});
  std::vector<std::string> texts;
  for (const Value* input : inputs) {
    given.push_back(op_type_of(*input));
    texts.push_back(to_string(input->type));
  }
  const nopal_op_types types{given.data(), outputs.data(), attributes.data(),
                             given.size(), outputs.size(), compute_symbolic};
  if (const char* fault = runtime::find_packaged_op(params.name)->shape(&types)) {
    throw Error("its package refuses {}: {}", fmt::join(texts, ", "), fault)
        .advise("check the inputs' shapes, and the shape rule in the package");
  }
  return outputs;
}

void declare_output(const nopal_op_type& type, schema::CustomT& params, Sizes& dims) {
  const auto failure = [&](std::string_view cause) {
    return Error("the shape rule in its package gives output {} {}", params.ranks.size(), cause)
        .advise("set each output's element, rank and shape; change a variable size only with `compute`");
  };
  if (type.rank < 0 || type.rank > max_rank) throw failure("no rank from 0 to 8");
  const auto element = static_cast<ElementType>(type.element);
  if (type.element > NOPAL_BOOL || (is_float(element) && element != ElementType::f32)) {
    throw failure("an element type other than NOPAL_F32, an integer or NOPAL_BOOL");
  }
  for (const nopal_op_size size : std::span(type.shape, type.rank)) {
    const std::optional<Dim> dim = dim_of(size);
    if (!dim) throw failure("a variable size that it did not get from an input or from `compute`");
    if (dim->upper() < 0 || dim->upper() > max_elements) throw failure(fmt::format("the size {}", to_string(*dim)));
    dims.push_back(*dim);
  }
  params.elements.push_back(static_cast<uint8_t>(element));
  params.ranks.push_back(type.rank);
}

}  // namespace

Value& packaged_operator(Lowering& n) {
  schema::CustomT params;
  params.name = n.type();
  for (const auto& [name, value] : n.attributes()) {
    params.attributes.push_back(custom_attribute(name, value));
    n.disregard({name});  // they are the package's to judge
  }
  const std::vector<Value*> inputs = custom_inputs(n);
  Sizes dims;
  for (const nopal_op_type& type : ask_shape_rule(params, inputs, n.output_count())) declare_output(type, params, dims);

  const Node& node = *n.add({std::move(params), inputs, dims}).producer();
  for (size_t i = 1; i < n.output_count(); ++i) n.set_output(i, node.output(i));
  return node.output();
}

}  // namespace nopal::importer
