// Interval arithmetic over the primitives. It takes floats not to be NaN, and integers of 32 or 64 bits whose values
// are unknown not to wrap around. Where a bound is then too tight, the step that sets the size ends the run.
#include "formats/onnx/estimates.h"

#include <bit>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "lib/primitives/elements.h"

namespace nopal::importer {
namespace {

using Estimates = std::vector<Estimate>;

bool is_itemized(const Shape& shape) { return shape.is_constant() && shape.count().upper() <= most_estimated_elements; }

Estimate exactly(Dim size) {
  return {static_cast<double>(size.lower()), static_cast<double>(size.upper()), Fraction{size}};
}

Estimate exactly_real(double number) {
  constexpr int64_t finest = 256;
  if (std::isnan(number)) return {};
  for (int64_t denominator = 1; denominator <= finest && std::abs(number) < 0x1p24; denominator *= 2) {
    const double numerator = number * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return {number, number, {{static_cast<int64_t>(numerator), denominator}}};
  }
  return {number, number};
}

Estimate hull_of(const Estimates& estimates) {
  if (estimates.empty()) return {0, 0};
  return {std::ranges::min(estimates, {}, &Estimate::lower).lower,
          std::ranges::max(estimates, {}, &Estimate::upper).upper};
}

bool may_be_zero(const Estimate& x) { return x.lower <= 0 && x.upper >= 0; }

// For a function that is monotonic in each argument, on either side of x = 0.
template <class Compute>
Estimate at_corners(const Estimate& x, const Estimate& a, const Estimate& b, Compute compute) {
  Estimate result{HUGE_VAL, -HUGE_VAL};
  for (const double first : {x.lower, std::clamp(0.0, x.lower, x.upper), x.upper}) {
    for (const auto& [second, third] :
         {std::pair(a.lower, b.lower), {a.lower, b.upper}, {a.upper, b.lower}, {a.upper, b.upper}}) {
      const double value = compute(first, second, third);
      if (std::isnan(value)) return {};
      result = {std::min(result.lower, value), std::max(result.upper, value)};
    }
  }
  return result;
}

// Whether float32 holds it without rounding.
bool is_representable(const Fraction& x) {
  constexpr int64_t limit = 1 << 24;
  return std::has_single_bit(static_cast<uint64_t>(x.denominator)) && x.denominator < limit &&
         x.numerator.upper() < limit && x.numerator.lower() > -limit;
}

// A quotient is rounded, but never across a whole number, so its floor is still exact.
std::optional<Fraction> fraction_of(Operation operation, const std::optional<Fraction>& a,
                                    const std::optional<Fraction>& b) {
  if (!a || !b) return std::nullopt;
  if (operation == Operation::multiply && b->numerator == -1 && b->denominator == 1) {
    return Fraction{a->numerator * -1, a->denominator};
  }
  if (!is_representable(*a) || !is_representable(*b)) return std::nullopt;
  const int64_t common = std::max(a->denominator, b->denominator);
  const Dim left = a->numerator * (common / a->denominator), right = b->numerator * (common / b->denominator);
  std::optional<Fraction> result;
  switch (operation) {
    case Operation::add: result = {left + right, common}; break;
    case Operation::subtract: result = {left - right, common}; break;
    case Operation::min: result = {min(left, right), common}; break;
    case Operation::max: result = {max(left, right), common}; break;
    case Operation::multiply: result = {a->numerator * b->numerator, a->denominator * b->denominator}; break;
    case Operation::divide:
      if (right.is_constant() && right.upper() > 0 && is_representable({left})) return Fraction{left, right.upper()};
      break;
    default: break;
  }
  return result && is_representable(*result) ? result : std::nullopt;
}

// A ceiling is minus the floor of a negative number. Spelt with a positive quotient, it cancels with other sizes.
Dim floor_of(const Fraction& x) {
  if (x.numerator.upper() > 0) return x.numerator / x.denominator;
  return (x.denominator - 1 - x.numerator) / x.denominator * -1;
}

Estimate truncated(const Estimate& x) {
  Estimate result{std::trunc(x.lower), std::trunc(x.upper)};
  if (x.size() || (x.exact && x.lower >= 0)) result.exact = {x.exact->numerator / x.exact->denominator};
  return result;
}

Estimate truth(bool always, bool never) { return always || never ? exactly(always ? 1 : 0) : Estimate{0, 1}; }

Estimate interval_of(Operation operation, const Estimate& a, const Estimate& b) {
  const auto corners = [&](auto compute) {
    return at_corners(a, b, {}, [&](double x, double y, double) { return compute(x, y); });
  };
  switch (operation) {
    case Operation::add: return {a.lower + b.lower, a.upper + b.upper};
    case Operation::subtract: return {a.lower - b.upper, a.upper - b.lower};
    case Operation::multiply: return corners([](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; });
    case Operation::divide: return may_be_zero(b) ? Estimate() : corners(std::divides());
    case Operation::modulo: return b.lower >= 0 ? Estimate{0, b.upper} : Estimate();
    case Operation::remainder: return b.lower >= 0 ? Estimate{a.lower >= 0 ? 0 : -b.upper, b.upper} : Estimate();
    case Operation::min: return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
    case Operation::max: return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
    case Operation::equal:
      return truth(a.lower == b.upper && a.upper == b.lower, a.upper < b.lower || b.upper < a.lower);
    case Operation::less: return truth(a.upper < b.lower, a.lower >= b.upper);
    case Operation::less_equal: return truth(a.upper <= b.lower, a.lower > b.upper);
    default: return {};
  }
}

// Where the result of integer arithmetic is just its first operand, or that plus a constant.
Source source_of(Operation operation, const Estimate& a, const Estimate& b) {
  const bool is_fixed = b.lower == b.upper && std::abs(b.lower) < INT32_MAX;
  const int64_t number = is_fixed ? static_cast<int64_t>(b.lower) : 0;
  const auto plus = [&](int64_t offset) {
    return Source{a.source.tensor, a.source.position, a.source.offset + offset};
  };
  switch (operation) {
    case Operation::add: return is_fixed ? plus(number) : Source();
    case Operation::subtract: return is_fixed ? plus(-number) : Source();
    case Operation::multiply:
    case Operation::divide: return number == 1 ? a.source : Source();
    case Operation::min: return a.upper <= b.lower ? a.source : Source();
    case Operation::max: return a.lower >= b.upper ? a.source : Source();
    default: return {};
  }
}

Estimate result_of(Operation operation, const Estimate& a, const Estimate& b, ElementType element) {
  Estimate result = interval_of(operation, a, b);
  if (std::isnan(result.lower) || std::isnan(result.upper)) return {};
  if (!result.exact) result.exact = fraction_of(operation, a.exact, b.exact);
  if (element == ElementType::f32) {
    result.lower = static_cast<float>(result.lower);
    result.upper = static_cast<float>(result.upper);
  } else if (!is_float(element)) {
    result = truncated(result);
    result.source = source_of(operation, a, b);
  }
  return result;
}

Estimate after_stage(Function function, const Estimate& x, const Estimate& a, const Estimate& b) {
  const auto real = [](Operation operation, const Estimate& first, const Estimate& second) {
    return result_of(operation, first, second, ElementType::f32);
  };
  const auto corners = [&] {
    return at_corners(x, a, b, [&](double first, double second, double third) {
      float value = 0;
      math::with_function<float>(function, [&](auto compute) {
        value = compute(static_cast<float>(first), static_cast<float>(second), static_cast<float>(third));
      });
      return value;
    });
  };
  switch (function) {
    case Function::add: return real(Operation::add, x, a);
    case Function::sub: return real(Operation::subtract, x, a);
    case Function::sub_from: return real(Operation::subtract, a, x);
    case Function::mul: return real(Operation::multiply, x, a);
    case Function::div: return real(Operation::divide, x, a);
    case Function::div_into: return real(Operation::divide, a, x);
    case Function::min: return real(Operation::min, x, a);
    case Function::max: return real(Operation::max, x, a);
    case Function::clamp: return real(Operation::min, real(Operation::max, x, a), b);
    case Function::floor:
      return x.exact ? exactly(floor_of(*x.exact)) : Estimate{std::floor(x.lower), std::floor(x.upper)};
    case Function::abs:
    case Function::add_scaled:
    case Function::affine:
    case Function::exp:
    case Function::log:
    case Function::round:
    case Function::sigmoid:
    case Function::sqrt:
    case Function::square:
    case Function::tanh: return corners();
    default: return {};
  }
}

Estimate after_cast(const Estimate& x, ElementType from, ElementType to) {
  if (to == ElementType::boolean) return truth(!may_be_zero(x), x.lower == 0 && x.upper == 0);
  if (!is_float(to)) return is_float(from) ? truncated(x) : x;
  if (to != ElementType::f32) return {x.lower, x.upper};
  const bool stays_exact = x.exact && is_representable(*x.exact);
  return {static_cast<float>(x.lower), static_cast<float>(x.upper), stays_exact ? x.exact : std::nullopt};
}

// All that the type can hold, where that is few enough numbers to matter.
Estimate range_of_type(ElementType element) {
  switch (element) {
    case ElementType::boolean: return {0, 1};
    case ElementType::u8: return {0, UINT8_MAX};
    case ElementType::i8: return {INT8_MIN, INT8_MAX};
    case ElementType::u16: return {0, UINT16_MAX};
    case ElementType::i16: return {INT16_MIN, INT16_MAX};
    default: return {};
  }
}

bool may_wrap_around(const Estimate& x, ElementType element) {
  const bool is_unsigned = element == ElementType::u32 || element == ElementType::u64;
  const bool is_narrow = element == ElementType::i32 || element == ElementType::u32;
  const Estimate possible = range_of_type(element);
  return x.lower < possible.lower || x.upper > possible.upper || (is_unsigned && x.lower < 0) ||
         (is_narrow && x.exact && (x.lower < INT32_MIN || x.upper > INT32_MAX));
}

Estimate sum_of_many(const Estimate& term, Dim count) {
  return interval_of(Operation::multiply, term, {0, static_cast<double>(count.upper())});
}

// The inputs from whose values something follows for the node's.
std::span<Value* const> telling_inputs(const Node& node) {
  using enum schema::Primitive;
  constexpr std::array by_all = {Arithmetic, Concat, Elementwise, Pad, Select};
  constexpr std::array by_first = {Broadcast, Cast, Gather, Iota, Reduce, Reshape, Scan, Slice, Transpose};
  if (std::ranges::count(by_all, node.op().primitive()) > 0) return node.inputs();
  return std::span(node.inputs()).first(std::ranges::count(by_first, node.op().primitive()));
}

// The nearest computed values, breadth first, so that a clamp's limits are reached however far back what it clamps
// goes. Their number keeps the importer's time linear, and the estimator's recursion shallow.
std::unordered_set<const Value*> values_to_follow(const KnownSizes& known, const Value& root) {
  constexpr size_t most_visits = 400;
  std::unordered_set<const Value*> followed;
  std::vector<const Value*> queue{&root};
  for (size_t i = 0; i < queue.size(); ++i) {  // NOLINT(modernize-loop-convert): the list grows
    const Value& value = *queue[i];
    const bool is_mask = value.type.element == ElementType::boolean && !is_itemized(value.shape());
    if (value.producer() == nullptr || is_mask || known.of(value)) continue;
    const std::span<Value* const> inputs = telling_inputs(*value.producer());
    if (queue.size() + inputs.size() > most_visits || !followed.insert(&value).second) continue;
    queue.insert(queue.end(), inputs.begin(), inputs.end());
  }
  return followed;
}

class Estimator {
 public:
  Estimator(const Workspace& workspace, const Value& root)
      : workspace_(workspace), followed_(values_to_follow(workspace.known, root)) {}

  Estimates of(const Value& value) {
    if (const auto found = done_.find(&value); found != done_.end()) return found->second;
    Estimates estimates = derive(value);
    const bool itemized = is_itemized(value.shape());
    const int64_t count = itemized ? value.shape().count().upper() : 1;
    if (!itemized || std::ssize(estimates) != count) estimates.assign(count, hull_of(estimates));
    for (int64_t i = 0; i < count; ++i) complete(estimates[i], value, itemized ? i : -1);
    return done_[&value] = estimates;
  }

 private:
  void complete(Estimate& estimate, const Value& value, int64_t position) const {
    if (may_wrap_around(estimate, value.type.element)) estimate = range_of_type(value.type.element);
    if (position < 0 || estimate.exact) return;
    if (estimate.source.tensor == nullptr) estimate.source = {&value, position};
    if (const auto size = workspace_.ledger.size_of(estimate.source, workspace_.graph)) estimate = exactly(*size);
  }

  Estimates derive(const Value& value) {
    Estimates estimates;
    if (const std::optional<Sizes> sizes = workspace_.known.of(value)) {
      std::ranges::transform(*sizes, std::back_inserter(estimates), exactly);
    } else if (value.is_constant() && is_small(value.shape())) {
      const Tensor tensor = value.constant().tensor();
      for (int64_t i = 0; i < tensor.count(); ++i) estimates.push_back(exactly_real(load_real(tensor, i)));
    } else {
      return followed_.contains(&value) ? computed(value) : Estimates(1);
    }
    return estimates;
  }

  Estimates computed(const Value& value) {
    const Node& node = *value.producer();
    const Computation& computation = node.computation();
    const auto up_to = [](Dim most) { return Estimates{{0, static_cast<double>(std::max<int64_t>(most.upper(), 0))}}; };
    switch (node.op().primitive()) {
      case schema::Primitive::Broadcast:
      case schema::Primitive::Gather:
      case schema::Primitive::Reshape:
      case schema::Primitive::Slice:
      case schema::Primitive::Transpose: return moved(computation, 1, value.shape());
      case schema::Primitive::Concat:
      case schema::Primitive::Pad: return moved(computation, computation.inputs.size(), value.shape());
      case schema::Primitive::Arithmetic:
      case schema::Primitive::Cast:
      case schema::Primitive::Elementwise:
      case schema::Primitive::Select: return element_by_element(node);
      case schema::Primitive::Reduce: return reduced(node);
      case schema::Primitive::Scan: return scanned(node);
      case schema::Primitive::Iota:
        return {
            interval_of(Operation::add, exactly(node.dims()[1]), sum_of_many(of(node.input())[0], node.dims()[0] - 1))};
      case schema::Primitive::TopK: return up_to(node.input().shape().back() - 1);
      case schema::Primitive::Find: return up_to(node.input().shape().count());
      case schema::Primitive::Suppress: return up_to(node.input(1).shape().count());
      case schema::Primitive::EndIf: return of_either_branch(node, value);
      default: return Estimates(1);
    }
  }

  Estimates of_either_branch(const Node& end, const Value& result) {
    const size_t input = 1 + (std::ranges::find(end.outputs(), &result) - end.outputs().begin());
    Estimates both = of(end.input().producer()->input(input));
    const Estimates second = of(end.input(input));
    for (size_t i = 0; i < both.size(); ++i)
      both[i] = {std::min(both[i].lower, second[i].lower), std::max(both[i].upper, second[i].upper)};
    return both;
  }

  // A primitive that only moves elements can just as well move their positions in a list of estimates.
  Estimates moved(const Computation& computation, size_t data_inputs, const Shape& shape) {
    Estimates all;
    KnownSizes positions;
    bool itemized = is_itemized(shape);
    for (const Value* input : std::span(computation.inputs).first(data_inputs)) {
      Sizes own;
      for (const Estimate& estimate : of(*input)) {
        own.emplace_back(std::ssize(all));
        all.push_back(estimate);
      }
      positions.record(*input, std::move(own));
      itemized = itemized && is_itemized(input->shape());
    }
    const std::optional<Sizes> chosen =
        itemized ? positions.deduce(computation, {ElementType::i64, shape}) : std::nullopt;
    if (!chosen) return {hull_of(all)};
    Estimates estimates;
    for (const Dim position : *chosen) estimates.push_back(all[position.upper()]);
    return estimates;
  }

  Estimates element_by_element(const Node& node) {
    const Shape& shape = node.output().shape();
    const int64_t count = is_itemized(shape) ? shape.count().upper() : 1;
    std::vector<Estimates> operands(count);
    for (Value* input : node.inputs()) {
      const Estimates spread = moved({schema::BroadcastT{}, {input}, {shape.begin(), shape.end()}}, 1, shape);
      for (int64_t i = 0; i < count; ++i) operands[i].push_back(spread[std::ssize(spread) == count ? i : 0]);
    }
    Estimates estimates;
    for (const Estimates& own : operands) estimates.push_back(one_element(node, own));
    return estimates;
  }

  static Estimate one_element(const Node& node, const Estimates& operands) {
    const ElementType from = node.input().type.element;
    Estimate x = operands[0];
    if (node.is<schema::Cast>()) return after_cast(x, from, node.output().type.element);
    if (node.is<schema::Arithmetic>()) {
      return result_of(node.op().get<schema::Arithmetic>().operation, x, operands[1], from);
    }
    if (node.is<schema::Select>()) {
      return x.lower == x.upper ? operands[x.lower != 0 ? 1 : 2] : hull_of({operands[1], operands[2]});
    }
    if (node.output().type.element != ElementType::f32) return {};
    size_t next = 1;
    for (const Stage& stage : node.stages()) {
      const auto operand = [&](size_t i) { return i < stage.operands.size() ? operands[next + i] : Estimate{0, 0}; };
      x = after_stage(stage.function, x, operand(0), operand(1));
      next += stage.operands.size();
    }
    return x;
  }

  Estimates reduced(const Node& node) {
    const Estimates terms = of(node.input());
    const ReduceKind kind = node.op().get<schema::Reduce>().kind;
    if (kind == ReduceKind::sum) return {sum_of_many(hull_of(terms), node.input().shape().count())};
    if (kind == ReduceKind::product) return Estimates(1);
    if (kind == ReduceKind::mean || node.output().shape().count() != 1 || terms.empty()) return {hull_of(terms)};
    const Operation operation = kind == ReduceKind::max ? Operation::max : Operation::min;
    return {std::accumulate(terms.begin(), terms.end(), terms[0], [&](const Estimate& a, const Estimate& b) {
      return result_of(operation, a, b, ElementType::f32);
    })};
  }

  Estimates scanned(const Node& node) {
    const auto params = node.op().get<schema::Scan>();
    const Value& x = node.input();
    Estimates terms = of(x);
    if (is_itemized(x.shape()) && x.shape()[params.axis] == x.shape().count()) {
      for (size_t i = 1; i < terms.size(); ++i) {
        terms[i] = result_of(params.operation, terms[i - 1], terms[i], x.type.element);
      }
      return terms;
    }
    if (params.operation == Operation::add) return {sum_of_many(hull_of(terms), x.shape()[params.axis])};
    return {params.operation == Operation::min || params.operation == Operation::max ? hull_of(terms) : Estimate()};
  }

  const Workspace& workspace_;
  std::unordered_set<const Value*> followed_;
  std::unordered_map<const Value*, Estimates> done_;
};

}  // namespace

std::vector<Estimate> estimate_elements(const Workspace& workspace, const Value& value) {
  return Estimator(workspace, value).of(value);
}

}  // namespace nopal::importer
