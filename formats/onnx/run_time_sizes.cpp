#include "formats/onnx/run_time_sizes.h"

#include "formats/onnx/estimates.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

// Beyond this, a bound only says that the number has a type.
constexpr double largest_useful_bound = INT32_MAX;

Symbol bounded_symbol(SizeLedger& ledger, const std::string& name, const Estimate& estimate, std::optional<Dim> most) {
  const double upper = std::min(estimate.upper, most ? static_cast<double>(most->upper()) : HUGE_VAL);
  if (upper < 0) throw Error("its size '{}' is negative", name);
  const auto derived = static_cast<int64_t>(std::min(upper, largest_useful_bound));
  // A node that is lowered more than once, as in a loop's first iteration, has a symbol each time.
  const std::string own_name = ledger.unused_name(name);
  for (const std::optional<Symbol>& given : {ledger.given(own_name), ledger.given(name)}) {
    if (given) return {own_name, given->lower, std::clamp(derived, given->lower, given->upper)};
  }
  if (upper >= largest_useful_bound) {
    throw Error("its size '{}' is known only at run time, and nothing in the model bounds it", name)
        .advise("give its range, as in --dim {}=0..1000", name);
  }
  return {own_name, static_cast<int64_t>(std::clamp(estimate.lower, 0.0, upper)), derived};
}

}  // namespace

Dim run_time_size(Emitter& n, Value& number, const std::string& axis, std::optional<Dim> most) {
  if (is_float(number.type.element) || number.shape().count() != 1) {
    throw Error("its input '{}' is not a single integer", number.name);
  }
  const Estimate estimate = estimate_elements(n.workspace(), number).front();
  if (const std::optional<Dim> size = estimate.size()) return *size;

  SizeLedger& ledger = n.workspace().ledger;
  const std::string name = n.name() + "." + axis;
  const Dim size = symbolic(bounded_symbol(ledger, name, estimate, most));
  Value& scalar = n.reshape(n.cast(number, ElementType::i64), {});
  ledger.record(estimate.source, *n.add_unfolded({schema::SetSizeT{.name = name}, {&scalar}, {size}}).producer());
  return size;
}

Dim run_time_size(Emitter& n, Value& number, int axis, std::optional<Dim> most) {
  return run_time_size(n, number, std::to_string(axis), most);
}

Sizes run_time_sizes(Emitter& n, Value& list, std::optional<Dim> most) {
  Sizes sizes;
  for (Value* number : scalars_of(n, list))
    sizes.push_back(run_time_size(n, *number, std::to_string(sizes.size()), most));
  return sizes;
}

std::vector<Value*> scalars_of(Emitter& n, Value& list) {
  const Dim count = list.shape().count();
  if (is_float(list.type.element)) throw Error("its input '{}' holds floats, where integers are needed", list.name);
  if (!count.is_constant() || count.upper() > most_estimated_elements) {
    throw Unsupported("its input '{}' is computed at run time, so it needs a fixed length of at most {}", list.name,
                      most_estimated_elements);
  }
  Value& flat = n.reshape(n.cast(list, ElementType::i64), {count});
  std::vector<Value*> scalars(count.upper());
  for (int64_t i = 0; i < count.upper(); ++i) scalars[i] = &n.reshape(n.slice(flat, 0, i, 1), {});
  return scalars;
}

std::optional<Dim> size_if_known(const Emitter& n, const Value& number) {
  return estimate_elements(n.workspace(), number).front().size();
}

Value& found_positions(Emitter& n, Computation search, int axis) {
  const Node& node = *n.add_unfolded(std::move(search)).producer();
  Value& positions = node.output(0);
  return n.slice(positions, 0, 0, run_time_size(n, node.output(1), axis, positions.shape()[0]));
}

Value& true_positions(Emitter& n, Value& mask, int axis) {
  if (!mask.is_constant()) return found_positions(n, {schema::FindT{}, {&mask}}, axis);
  const Array flags = cast(mask.constant(), ElementType::u8);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < flags.count(); ++i) {
    if (flags.values<uint8_t>()[i] != 0) positions.push_back(i);
  }
  return n.constant(Array::vector(std::move(positions)));
}

}  // namespace nopal::importer
