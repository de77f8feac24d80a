#include "formats/onnx/known_sizes.h"

#include <numeric>

#include "lib/ir/interpret.h"

namespace nopal::importer {
namespace {

using schema::Operation;

std::optional<Dim> decided(bool always, bool never) {
  if (!always && !never) return std::nullopt;
  return always ? 1 : 0;
}

std::optional<Dim> operate(Operation operation, Dim a, Dim b) {
  const Dim gap = b - a;
  const bool natural = a.lower() >= 0 && b.lower() > 0;  // where rounding down and towards zero agree
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return natural ? std::optional(a / b) : std::nullopt;
    case Operation::modulo: return b.lower() > 0 ? std::optional(a - a / b * b) : std::nullopt;
    case Operation::remainder: return natural ? std::optional(a - a / b * b) : std::nullopt;
    case Operation::min: return min(a, b);
    case Operation::max: return max(a, b);
    case Operation::equal: return decided(a == b, gap.lower() > 0 || gap.upper() < 0);
    case Operation::less: return decided(gap.lower() > 0, gap.upper() <= 0);
    case Operation::less_equal: return decided(gap.lower() >= 0, gap.upper() < 0);
    default: return std::nullopt;
  }
}

std::optional<Sizes> combined(Operation operation, Sizes a, const Sizes& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const std::optional<Dim> result = operate(operation, a[i], b[i]);
    if (!result) return std::nullopt;
    a[i] = *result;
  }
  return a;
}

std::optional<Sizes> selected(Sizes conditions, const Sizes& yes, const Sizes& no) {
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (!conditions[i].is_constant()) return std::nullopt;
    conditions[i] = conditions[i] == 0 ? no[i] : yes[i];
  }
  return conditions;
}

std::optional<Sizes> scanned(Operation operation, std::optional<Sizes> sizes) {
  for (size_t i = 1; sizes && i < sizes->size(); ++i) {
    const std::optional<Dim> result = operate(operation, (*sizes)[i - 1], (*sizes)[i]);
    if (!result) return std::nullopt;
    (*sizes)[i] = *result;
  }
  return sizes;
}

Sizes progression(int64_t count, Dim start, Dim step) {
  Sizes sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(start + step * i);
  return sizes;
}

bool fits(Dim size, ElementType element) {
  if (element == ElementType::boolean) return size.lower() >= 0 && size.upper() <= 1;
  if (element == ElementType::i32) return size.lower() >= INT32_MIN && size.upper() <= INT32_MAX;
  return element == ElementType::i64;
}

}  // namespace

bool is_small(const Shape& shape) {
  constexpr int64_t most_elements = 4096;
  return shape.is_constant() && shape.count().upper() <= most_elements;
}

std::optional<Sizes> KnownSizes::of(const Value& value) const {
  if (const auto found = recorded_.find(&value); found != recorded_.end()) return found->second;
  if (!value.is_constant() || is_float(value.type.element) || !is_small(value.shape())) return std::nullopt;
  const Array wide = cast(value.constant(), ElementType::i64);
  return Sizes(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
}

// A primitive that only moves elements can just as well move their positions in a list of sizes.
std::optional<Sizes> KnownSizes::rearranged(Computation computation, size_t data_inputs) const {
  Graph scratch;
  Sizes list;
  for (Value*& input : std::span(computation.inputs).first(data_inputs)) {
    const std::optional<Sizes> sizes = of(*input);
    if (!sizes) return std::nullopt;
    std::vector<int64_t> positions(sizes->size()), shape;
    std::iota(positions.begin(), positions.end(), std::ssize(list));
    list.insert(list.end(), sizes->begin(), sizes->end());
    for (const Dim size : input->shape()) shape.push_back(size.upper());
    input = &scratch.add_constant(input->name, Array::of(shape, positions));
  }
  if (!is_foldable(computation)) return std::nullopt;
  const Array moved = fold(computation).front();
  Sizes sizes;
  for (const int64_t position : moved.values<int64_t>()) sizes.push_back(list[position]);
  return sizes;
}

std::optional<std::vector<Sizes>> KnownSizes::broadcast_inputs(const Computation& computation,
                                                               const Shape& shape) const {
  std::vector<Sizes> inputs;
  for (Value* input : computation.inputs) {
    std::optional<Sizes> sizes = rearranged({schema::BroadcastT{}, {input}, {shape.begin(), shape.end()}}, 1);
    if (!sizes) return std::nullopt;
    inputs.push_back(std::move(*sizes));
  }
  return inputs;
}

std::optional<Sizes> KnownSizes::deduce(const Computation& computation, const Type& result) const {
  if (is_float(result.element) || !is_small(result.shape)) return std::nullopt;
  const Op& op = computation.op;
  std::optional<Sizes> sizes;
  if (op.is<schema::Iota>()) {
    const std::optional<Sizes> step = of(*computation.inputs[0]);
    if (step) sizes = progression(computation.dims[0].upper(), computation.dims[1], step->front());
  } else if (op.is<schema::Cast>()) {
    sizes = of(*computation.inputs[0]);
  } else if (op.is<schema::Concat>() || op.is<schema::Pad>()) {
    sizes = rearranged(computation, computation.inputs.size());
  } else if (op.is<schema::Reshape>() || op.is<schema::Transpose>() || op.is<schema::Slice>() ||
             op.is<schema::Broadcast>() || op.is<schema::Gather>()) {
    sizes = rearranged(computation, 1);
  } else if (op.is<schema::Scan>() && result.rank() == 1) {
    sizes = scanned(op.get<schema::Scan>().operation, of(*computation.inputs[0]));
  } else if (op.is<schema::Arithmetic>() || op.is<schema::Select>()) {
    const auto inputs = broadcast_inputs(computation, result.shape);
    if (!inputs) return std::nullopt;
    sizes = op.is<schema::Select>() ? selected((*inputs)[0], (*inputs)[1], (*inputs)[2])
                                    : combined(op.get<schema::Arithmetic>().operation, (*inputs)[0], (*inputs)[1]);
  }
  if (sizes && !std::ranges::all_of(*sizes, [&](Dim size) { return fits(size, result.element); })) return std::nullopt;
  return sizes;
}

}  // namespace nopal::importer
