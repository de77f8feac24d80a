#include "lib/runtime/custom_steps.h"

#include <algorithm>
#include <array>

#include "lib/runtime/op_packages.h"
#include "lib/runtime/runs.h"

namespace nopal::runtime {
namespace {

// The inputs, then the outputs.
template <class Entry>
using OpArguments = std::array<Entry, size_t{2} * NOPAL_OP_MAX_TENSORS>;

nopal_op_size compute_fixed(nopal_op_size a, nopal_op_arithmetic operation, nopal_op_size b) {
  return {compute(dim_op_of(operation), a.value, b.value), 0};
}

nopal_op_tensor op_tensor_of(const Tensor& tensor) {
  nopal_op_tensor result{.data = tensor.data,
                         .count = static_cast<size_t>(tensor.count()),
                         .element = static_cast<nopal_element>(tensor.element),
                         .rank = tensor.rank};
  std::ranges::copy(shape_of(tensor), result.shape);
  return result;
}

nopal_op_type op_type_of(const nopal_op_tensor& tensor, bool is_constant) {
  nopal_op_type type{.element = tensor.element, .rank = tensor.rank, .constant = is_constant ? tensor.data : nullptr};
  for (int axis = 0; axis < tensor.rank; ++axis) type.shape[axis].value = tensor.shape[axis];
  return type;
}

Status expect_ruled_type(const Model& model, uint32_t step, const nopal_op_type& ruled, const Tensor& output) {
  std::array<int64_t, max_rank> sizes{};
  std::ranges::transform(ruled.shape, sizes.begin(), &nopal_op_size::value);
  const std::span<const int64_t> shape(sizes.data(), std::clamp(ruled.rank, 0, max_rank));
  const bool has_element = ruled.element == static_cast<nopal_element>(output.element);
  if (has_element && ruled.rank == output.rank && std::ranges::equal(shape, shape_of(output))) return NOPAL_OK;
  return fail(NOPAL_BAD_OP_PACKAGE,
              "%s: its shape rule now gives %s%s, but when converting it gave %s: the package has changed, or its rule "
              "takes a variable size for a fixed one",
              model.step_text(step).c_str(), text_of(shape).c_str(), has_element ? "" : " of another element type",
              text_of(shape_of(output)).c_str());
}

}  // namespace

Status expect_packaged_ops(const Model& model) {
  for (const schema::Step* step : *model.program().steps()) {
    const schema::Custom* params = step->op()->primitive_as_Custom();
    if (params == nullptr) continue;
    if (std::max(step->inputs()->size(), step->outputs()->size()) > NOPAL_OP_MAX_TENSORS) {
      return fail(NOPAL_DAMAGED_BUNDLE, "the bundle is damaged: a custom operator has too many tensors");
    }
    if (find_packaged_op(params->name()->string_view()) == nullptr) {
      return fail(NOPAL_BAD_OP_PACKAGE, "it needs the custom operator '%s', which no registered package has",
                  params->name()->c_str());
    }
  }
  return NOPAL_OK;
}

Status run_custom_step(const Model& model, uint32_t step, const Tensor* const* inputs, const Tensor* const* outputs) {
  const schema::Step& stored = *model.program().steps()->Get(step);
  const schema::Custom& params = *stored.op()->primitive_as_Custom();
  const nopal_op& op = *find_packaged_op(params.name()->string_view());
  const auto objection = [&](Status status, Fault fault) {
    return fault != nullptr ? fail(status, "%s: %s", model.step_text(step).c_str(), fault) : NOPAL_OK;
  };

  OpAttributes attributes;
  NOPAL_TRY(objection(NOPAL_DAMAGED_BUNDLE, list_attributes(params, attributes)));
  const uint32_t input_count = stored.inputs()->size(), output_count = stored.outputs()->size();
  OpArguments<nopal_op_tensor> tensors;
  OpArguments<nopal_op_type> types;
  for (uint32_t i = 0; i < input_count + output_count; ++i) {
    const Tensor& tensor = i < input_count ? *inputs[i] : *outputs[i - input_count];
    if (tensor.rows() > 1 && tensor.pitch() != tensor.columns()) {
      return objection(NOPAL_DAMAGED_BUNDLE, "a tensor is not dense");
    }
    tensors[i] = op_tensor_of(tensor);
    types[i] = i < input_count ? op_type_of(tensors[i], is_constant(model.tensor(stored.inputs()->Get(i))))
                               : nopal_op_type{.rank = -1};
  }

  const nopal_op_types rule{types.data(), &types[input_count], attributes.data(),
                            input_count,  output_count,        compute_fixed};
  NOPAL_TRY(objection(NOPAL_BAD_INPUT, op.shape(&rule)));
  for (uint32_t i = 0; i < output_count; ++i) NOPAL_TRY(expect_ruled_type(model, step, rule.outputs[i], *outputs[i]));
  const nopal_op_call call{tensors.data(), &tensors[input_count], attributes.data(), input_count, output_count};
  return objection(NOPAL_BAD_INPUT, op.run(&call));
}

}  // namespace nopal::runtime
