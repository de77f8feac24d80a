#include "passes/precision/imported_codes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lib/kernels/scaled_params.h"
#include "lib/primitives/elements.h"
#include "passes/affine_map.h"
#include "passes/permutation.h"

namespace nopal {
namespace {

bool is_code(float number) { return number >= 0 && number <= 255 && number == std::floor(number); }

std::optional<CodedInput> with_fixed_scale(Value& codes, const Value* scale, const Value& zero) {
  const bool are_scalars = zero.rank() == 0 && (scale == nullptr || scale->rank() == 0);
  const std::optional<float> step = scale != nullptr ? scalar_of(*scale) : 1, origin = scalar_of(zero);
  if (!are_scalars || !step || !origin || !is_code(*origin) || *step <= 0 || !std::isnormal(*step)) return std::nullopt;
  return CodedInput{&codes, *step, static_cast<uint8_t>(*origin)};
}

// A constant operand of a dequantization, in which a run of indices along each axis of the codes shares a number.
struct SharedNumbers {
  Array numbers;
  std::vector<int64_t> runs, strides;

  float at(const Index& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < runs.size(); ++axis) offset += index[axis] / runs[axis] * strides[axis];
    return numbers.values<float>()[offset];
  }
  void transpose(const Permutation& perm) {
    runs = permuted(runs, perm);
    strides = permuted(strides, perm);
  }
};

// The length of the runs, if the indices count them from 0.
std::optional<int64_t> run_of_indices(const Value& indices) {
  if (!indices.is_constant() || indices.type.element != ElementType::i64 || indices.rank() != 1) return std::nullopt;
  const auto values = indices.constant().values<int64_t>();
  const int64_t run = std::ranges::count(values, 0);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (run == 0 || values[i] != i / run) return std::nullopt;
  }
  return run;
}

std::optional<SharedNumbers> shared_numbers(const Value* operand, const Shape& codes) {
  const Node* gather = operand != nullptr ? operand->producer_if<schema::Gather>() : nullptr;
  if (gather != nullptr) operand = &gather->input();
  if (operand != nullptr && (!operand->is_constant() || operand->type.element != ElementType::f32)) return std::nullopt;
  SharedNumbers shared{operand != nullptr ? operand->constant() : Array::scalar(1.0F)};
  const Tensor numbers = shared.numbers.tensor();
  for (int axis = 0; axis < codes.rank(); ++axis) {
    shared.strides.push_back(numbers.broadcast_stride(axis, codes.rank()));
    shared.runs.push_back(shared.strides.back() == 0 ? codes[axis].upper() : 1);
  }
  if (gather == nullptr) return shared;

  const int axis = gather->op().get<schema::Gather>().axis;
  const std::optional<int64_t> run = gather->inputs().size() == 2 ? run_of_indices(gather->input(1)) : std::nullopt;
  if (!run || numbers.rank != codes.rank() || gather->output().shape()[axis] != codes[axis] ||
      divide_up(codes[axis].upper(), *run) > numbers.shape[axis])
    return std::nullopt;
  shared.runs[axis] = *run;
  return shared;
}

// How many of an output's terms share a scale and a zero point: 0 for all, and -1 if the kernels can't follow.
int64_t block_of(const SharedNumbers& scales, const SharedNumbers& zeros, const std::vector<int64_t>& shape) {
  int64_t taps = 1;
  for (size_t axis = 1; axis + 1 < shape.size(); taps *= shape[axis++]) {
    if (std::min(scales.runs[axis], zeros.runs[axis]) < shape[axis]) return -1;
  }
  const int64_t block = std::min(scales.runs.back(), zeros.runs.back()),
                other = std::max(scales.runs.back(), zeros.runs.back());
  if (block >= shape.back()) return 0;
  const bool fits = (other == block || other >= shape.back()) && (taps == 1 || shape.back() % block == 0);
  return fits && block % kernels::block_unit == 0 ? block : -1;
}

Array transposed_codes(const Array& codes, const Permutation& perm) {
  if (is_identity(perm)) return codes;
  const Tensor given = codes.tensor();
  Tensor view = given;
  for (int axis = 0; axis < given.rank; ++axis) {
    view.shape[axis] = given.shape[perm[axis]];
    view.strides[axis] = given.strides[perm[axis]];
  }
  return copy_of(view);
}

}  // namespace

Node* chain_of(const Value& value, std::initializer_list<Function> functions) {
  Node* node = value.producer_if<schema::Elementwise>();
  return node != nullptr && std::ranges::equal(node->stages(), functions, {}, &Stage::function) ? node : nullptr;
}

std::optional<Dequantization> dequantization_of(const Value& value) {
  const Node* scaled = chain_of(value, {Function::sub, Function::mul});
  const Node* node = scaled != nullptr ? scaled : chain_of(value, {Function::sub});
  if (node == nullptr || node->input().type.element != ElementType::u8 || value.type.element != ElementType::f32 ||
      node->input().shape() != value.shape())
    return std::nullopt;
  return Dequantization{&node->input(), &node->input(1), scaled != nullptr ? &node->input(2) : nullptr};
}

std::optional<CodedInput> fixed_codes_of(const Value& value) {
  const auto found = dequantization_of(value);
  return found ? with_fixed_scale(*found->codes, found->scale, *found->zero) : std::nullopt;
}

std::optional<CodedInput> fixed_rounding_of(Value& codes) {
  const Node* node = chain_of(codes, {Function::div, Function::round, Function::add});
  if (node == nullptr || codes.type.element != ElementType::u8) return std::nullopt;
  return with_fixed_scale(codes, &node->input(1), node->input(2));
}

std::optional<DynamicSource> dynamic_source_of(const Dequantization& dequantization) {
  const Node* rounding = chain_of(*dequantization.codes, {Function::div, Function::round, Function::add});
  if (rounding == nullptr) return std::nullopt;
  Value &scale = rounding->input(1), &zero = rounding->input(2);
  // Only the lowering of DynamicQuantizeLinear rounds with a zero point that never was an integer tensor.
  const Node* origin = chain_of(zero, {Function::mul, Function::div, Function::round});
  const Node* widened = dequantization.zero->producer_if<schema::Cast>();
  const Node* narrowed = widened != nullptr ? widened->input().producer_if<schema::Cast>() : nullptr;
  if (origin == nullptr || narrowed == nullptr || &narrowed->input() != &zero) return std::nullopt;
  return DynamicSource{&rounding->input(), &scale};
}

Value& Rearranged::repeat_on(const Builder& builder, Value& other) const {
  Value* result = &other;
  for (const Node* step : steps) result = &builder.add({step->op(), {result}, step->dims()});
  return *result;
}

Rearranged rearranged(Value& value) {
  constexpr size_t most_steps = 8;
  Rearranged found{&value};
  while (found.steps.size() < most_steps) {
    const Node* step = found.source->producer();
    if (step == nullptr || !(step->is<schema::Transpose>() || step->is<schema::Reshape>())) break;
    found.steps.insert(found.steps.begin(), step);
    found.source = &step->input();
  }
  return found;
}

WeightsFound coded_weights_of(Value& weights) {
  const auto [source, steps] = rearranged(weights);
  const auto found = dequantization_of(*source);
  if (!found) return {};
  if (!found->codes->is_constant()) return {.why_not = "its weights are computed at run time"};
  auto scales = shared_numbers(found->scale, source->shape()), zeros = shared_numbers(found->zero, source->shape());
  if (!scales || !zeros) return {.why_not = "the scales or zero points of its weights are computed at run time"};
  if (!std::ranges::all_of(zeros->numbers.values<float>(), is_code))
    return {.why_not = "the zero points of its weights are not integers"};

  Permutation perm(source->rank());
  for (int axis = 0; axis < source->rank(); ++axis) perm[axis] = axis;
  for (const Node* step : steps) {
    if (!step->is<schema::Transpose>()) return {.why_not = "its weights are reshaped after they are dequantized"};
    perm = permuted(perm, permutation_of(*step));
  }
  scales->transpose(perm);
  zeros->transpose(perm);
  CodedWeights result{transposed_codes(found->codes->constant(), perm)};
  result.block = block_of(*scales, *zeros, result.codes.shape);
  if (result.block < 0)
    return {.why_not = "its weights' scales are not for outputs, or for blocks of 8, 16, ... terms"};

  Index index{};
  for (int64_t first = 0; first < result.terms(); first += result.block_terms()) {
    index[perm.size() - 1] = first % result.codes.shape.back();
    for (index[0] = 0; index[0] < result.outputs(); ++index[0]) {
      result.scales.push_back(scales->at(index));
      result.zeros.push_back(static_cast<uint8_t>(zeros->at(index)));
    }
  }
  return {std::move(result)};
}

}  // namespace nopal
