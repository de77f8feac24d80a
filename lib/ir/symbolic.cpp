#include "lib/ir/symbolic.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "lib/ir/names.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

class Expression;

// Expressions are ordered by their spelling, never by address, so that bundles don't depend on the allocator.
struct BySpelling {
  bool operator()(const Expression* a, const Expression* b) const;
};

// A product of atoms, in order: of symbols, quotients, minima and maxima.
using Monomial = std::vector<const Expression*>;

struct ByFactors {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return std::ranges::lexicographical_compare(a, b, BySpelling());
  }
};

// The coefficient of each monomial. None is 0.
using Polynomial = std::map<Monomial, int64_t, ByFactors>;

class Expression final : public DimExpression {
 public:
  std::variant<Symbol, DimOperation, Polynomial> form;
  std::string text;
  std::string spelling;  // the text with each symbol's bounds, which tells expressions apart

  Dim combine(DimOp op, Dim a, Dim b) const override;
};

bool BySpelling::operator()(const Expression* a, const Expression* b) const { return a->spelling < b->spelling; }

const Expression& expression_of(Dim dim) { return *static_cast<const Expression*>(dim.expression()); }

Dim intern(const Expression& expression) {
  constexpr size_t longest_spelling = 1 << 14;
  if (expression.lower == expression.upper) return expression.lower;
  if (expression.spelling.size() > longest_spelling) {
    throw Error("a symbolic size has grown too complicated").advise("fix the inputs' sizes with --input-shape");
  }
  static std::mutex mutex;
  static std::map<std::string, Expression> expressions;
  const std::scoped_lock lock(mutex);
  return Dim(expressions.try_emplace(expression.spelling, expression).first->second);
}

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient) {
  int64_t& total = sum[monomial];
  total = compute(DimOp::add, total, coefficient);
  if (total == 0) sum.erase(monomial);
}

Polynomial polynomial_of(Dim dim) {
  if (dim.is_constant()) return dim == 0 ? Polynomial{} : Polynomial{{{}, dim.upper()}};
  const auto* polynomial = std::get_if<Polynomial>(&expression_of(dim).form);
  return polynomial != nullptr ? *polynomial : Polynomial{{{&expression_of(dim)}, 1}};
}

struct Bounds {
  int64_t lower, upper;
};

// Every operation is monotonic in each operand (a divisor is taken to be positive), so the corners bound it.
Bounds bounds_of(DimOp op, Bounds a, Bounds b) {
  if (op == DimOp::floor_divide && b.upper > 0) b.lower = std::max<int64_t>(b.lower, 1);
  const auto [lower, upper] = std::minmax({compute(op, a.lower, b.lower), compute(op, a.lower, b.upper),
                                           compute(op, a.upper, b.lower), compute(op, a.upper, b.upper)});
  return {lower, upper};
}

// The division that a monomial is, if it is one by a small constant.
const DimOperation* as_quotient(const Monomial& monomial) {
  const auto* operation = monomial.size() == 1 ? std::get_if<DimOperation>(&monomial[0]->form) : nullptr;
  const bool divides = operation != nullptr && operation->op == DimOp::floor_divide && operation->b.is_constant();
  return divides && operation->b.upper() > 0 && operation->b.upper() <= INT16_MAX ? operation : nullptr;
}

bool has_small_coefficients(const Polynomial& polynomial) {
  return std::ranges::all_of(polynomial,
                             [](const auto& term) { return term.second > -(1 << 24) && term.second < 1 << 24; });
}

// Term by term, h - 2*(h/2) seems to vary as widely as h. So a quotient p/m is also tried as (p - r)/m, with a
// remainder r from 0 to m - 1, which lets p cancel.
Bounds bounds_of(const Polynomial& polynomial, int quotients_to_try = 4) {
  Bounds sum{0, 0};
  for (const auto& [monomial, coefficient] : polynomial) {
    Bounds product{coefficient, coefficient};
    for (const Expression* atom : monomial) product = bounds_of(DimOp::multiply, product, {atom->lower, atom->upper});
    sum = bounds_of(DimOp::add, sum, product);
  }
  const auto term = std::ranges::find_if(polynomial, [](const auto& own) { return as_quotient(own.first) != nullptr; });
  const bool may_cancel = polynomial.size() - polynomial.count({}) > 1;
  if (quotients_to_try == 0 || term == polynomial.end() || !may_cancel) return sum;
  const DimOperation& quotient = *as_quotient(term->first);
  const Polynomial dividend = polynomial_of(quotient.a);
  if (!has_small_coefficients(polynomial) || !has_small_coefficients(dividend)) return sum;

  const int64_t divisor = quotient.b.upper(), times = term->second, slack = -times * (divisor - 1);
  Polynomial scaled;
  for (const auto& [monomial, coefficient] : polynomial) {
    if (monomial != term->first) add_term(scaled, monomial, coefficient * divisor);
  }
  for (const auto& [monomial, coefficient] : dividend) add_term(scaled, monomial, coefficient * times);
  const auto [lower, upper] = bounds_of(scaled, quotients_to_try - 1);
  if (lower < INT32_MIN || upper > INT32_MAX) return sum;  // far from where the arithmetic saturates
  return {std::max(sum.lower, compute(DimOp::floor_divide, lower + std::min<int64_t>(slack, 0) + divisor - 1, divisor)),
          std::min(sum.upper, compute(DimOp::floor_divide, upper + std::max<int64_t>(slack, 0), divisor))};
}

std::string write(const Polynomial& polynomial, std::string Expression::* field) {
  std::string text;
  for (const auto& [monomial, coefficient] : std::views::reverse(polynomial)) {
    std::vector<std::string> factors;
    const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (magnitude != "1" || monomial.empty()) factors.push_back(magnitude);
    for (const Expression* atom : monomial) {
      const auto* operation = std::get_if<DimOperation>(&atom->form);
      const bool is_quotient = operation != nullptr && operation->op == DimOp::floor_divide;
      const bool stands_alone = monomial.size() == 1 && magnitude == "1" && (coefficient > 0 || !text.empty());
      factors.push_back(is_quotient && !stands_alone ? fmt::format("({})", atom->*field) : atom->*field);
    }
    if (!text.empty())
      text += coefficient < 0 ? " - " : " + ";
    else if (coefficient < 0)
      text += "-";
    text += fmt::format("{}", fmt::join(factors, "*"));
  }
  return text;
}

Dim from_polynomial(Polynomial polynomial) {
  if (polynomial.size() == 1) {
    const auto& [monomial, coefficient] = *polynomial.begin();
    if (monomial.size() == 1 && coefficient == 1) return Dim(*monomial[0]);
  }
  const Bounds sum = bounds_of(polynomial);
  Expression expression;
  expression.lower = sum.lower;
  expression.upper = sum.upper;
  expression.text = write(polynomial, &Expression::text);
  expression.spelling = write(polynomial, &Expression::spelling);
  expression.form = std::move(polynomial);
  return intern(expression);
}

std::string write(const DimOperation& operation, std::string Expression::* field) {
  const auto operand = [&](Dim dim) {
    if (dim.is_constant()) return std::to_string(dim.upper());
    const Expression& expression = expression_of(dim);
    const bool is_bare = operation.op != DimOp::floor_divide || std::holds_alternative<Symbol>(expression.form);
    return is_bare ? expression.*field : fmt::format("({})", expression.*field);
  };
  if (operation.op == DimOp::floor_divide) return fmt::format("{}/{}", operand(operation.a), operand(operation.b));
  return fmt::format("{}({}, {})", operation.op == DimOp::min ? "min" : "max", operand(operation.a),
                     operand(operation.b));
}

Dim atom(DimOp op, Dim a, Dim b) {
  const DimOperation operation{op, a, b};
  const Bounds bounds = bounds_of(op, {a.lower(), a.upper()}, {b.lower(), b.upper()});
  Expression expression;
  expression.lower = bounds.lower;
  expression.upper = bounds.upper;
  expression.text = write(operation, &Expression::text);
  expression.spelling = write(operation, &Expression::spelling);
  expression.form = operation;
  return intern(expression);
}

Dim sum_of(Dim a, Dim b) {
  Polynomial sum = polynomial_of(a);
  for (const auto& [monomial, coefficient] : polynomial_of(b)) add_term(sum, monomial, coefficient);
  return from_polynomial(std::move(sum));
}

Dim product_of(Dim a, Dim b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : polynomial_of(a)) {
    for (const auto& [right, right_coefficient] : polynomial_of(b)) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial), BySpelling());
      add_term(product, monomial, compute(DimOp::multiply, left_coefficient, right_coefficient));
    }
  }
  return from_polynomial(std::move(product));
}

// Long division by the divisor's leading term, which succeeds only if nothing remains.
std::optional<Dim> exact_quotient(Dim dividend, Dim divisor) {
  const auto leading = [](Dim dim) {
    const Polynomial polynomial = polynomial_of(dim);
    return std::pair(*std::ranges::max_element(std::views::reverse(polynomial), {},
                                               [](const auto& term) { return term.first.size(); }));
  };
  const auto [factors, coefficient] = leading(divisor);
  constexpr int most_terms = 64;
  Dim quotient = 0;
  for (int terms = 0; dividend != 0; ++terms) {
    const auto [top, top_coefficient] = leading(dividend);
    const int64_t ratio = compute(DimOp::floor_divide, top_coefficient, coefficient);
    if (terms == most_terms || compute(DimOp::multiply, ratio, coefficient) != top_coefficient ||
        !std::ranges::includes(top, factors, BySpelling()))
      return std::nullopt;
    Monomial rest;
    std::ranges::set_difference(top, factors, std::back_inserter(rest), BySpelling());
    const Dim term = from_polynomial({{rest, ratio}});
    quotient = quotient + term;
    dividend = dividend - term * divisor;
  }
  return quotient;
}

// Whole multiples of the divisor move out of the quotient, and (p/m + q)/n is (p + m*q)/(m*n). So two chains of strided
// windows that give the same size spell it alike.
Dim quotient_by_constant(Dim dividend, int64_t divisor) {
  Polynomial whole, rest;
  for (const auto& [monomial, coefficient] : polynomial_of(dividend)) {
    // (1 - h)/2 is (h + 1)/2 - h, which cancels with other sizes.
    const bool is_shorter_positive = coefficient <= -((divisor + 1) / 2);
    const bool splits = monomial.empty() || coefficient % divisor == 0 || is_shorter_positive;
    const int64_t times = splits ? compute(DimOp::floor_divide, coefficient, divisor) : 0;
    add_term(whole, monomial, times);
    add_term(rest, monomial, splits ? (coefficient % divisor + divisor) % divisor : coefficient);
  }
  const Dim remainder = from_polynomial(rest);
  for (const auto& [monomial, coefficient] : rest) {
    const auto* inner =
        monomial.size() == 1 && coefficient == 1 ? std::get_if<DimOperation>(&monomial[0]->form) : nullptr;
    if (inner != nullptr && inner->op == DimOp::floor_divide && inner->b.is_constant() && inner->b.upper() > 0) {
      return from_polynomial(whole) + (inner->a + inner->b * (remainder - Dim(*monomial[0]))) / (inner->b * divisor);
    }
  }
  return from_polynomial(whole) + atom(DimOp::floor_divide, remainder, divisor);
}

Dim quotient_of(Dim a, Dim b) {
  if (b == 0) return compute(DimOp::floor_divide, 1, 0);
  if (b.is_constant() && b.upper() > 0 && b.upper() <= INT32_MAX) return quotient_by_constant(a, b.upper());
  const std::optional<Dim> exact = exact_quotient(a, b);
  return exact ? *exact : atom(DimOp::floor_divide, a, b);
}

Dim extreme_of(DimOp op, Dim a, Dim b) {
  const Dim excess = a - b;
  if (excess.upper() <= 0 || a.upper() <= b.lower()) return op == DimOp::min ? a : b;
  if (excess.lower() >= 0 || a.lower() >= b.upper()) return op == DimOp::min ? b : a;
  return to_string(a) < to_string(b) ? atom(op, b, a) : atom(op, a, b);
}

Dim Expression::combine(DimOp op, Dim a, Dim b) const {
  switch (op) {
    case DimOp::add: return sum_of(a, b);
    case DimOp::multiply: return product_of(a, b);
    case DimOp::floor_divide: return quotient_of(a, b);
    default: return extreme_of(op, a, b);
  }
}

}  // namespace

Dim symbolic(const Symbol& symbol) {
  Expression expression;
  expression.lower = symbol.lower;
  expression.upper = symbol.upper;
  expression.form = symbol;
  expression.text = quote_name(symbol.name, is_symbol_character);
  expression.spelling = fmt::format("{}[{}..{}]", expression.text, symbol.lower, symbol.upper);
  return intern(expression);
}

std::variant<int64_t, Symbol, DimOperation> decompose(Dim dim) {
  if (dim.is_constant()) return dim.upper();
  const Expression& expression = expression_of(dim);
  if (const auto* symbol = std::get_if<Symbol>(&expression.form)) return *symbol;
  if (const auto* operation = std::get_if<DimOperation>(&expression.form)) return *operation;

  const auto& polynomial = std::get<Polynomial>(expression.form);
  const auto& [monomial, coefficient] = *polynomial.begin();
  const Dim term = from_polynomial({{monomial, coefficient}});
  if (polynomial.size() > 1) return DimOperation{DimOp::add, dim - term, term};
  const Monomial others(monomial.begin(), monomial.end() - 1);
  return DimOperation{DimOp::multiply, from_polynomial({{others, coefficient}}), Dim(*monomial.back())};
}

int64_t evaluate(Dim dim, const std::function<int64_t(const Symbol&)>& value_of) {
  const auto layer = decompose(dim);
  if (const auto* constant = std::get_if<int64_t>(&layer)) return *constant;
  if (const auto* symbol = std::get_if<Symbol>(&layer)) return value_of(*symbol);
  const auto& [op, a, b] = std::get<DimOperation>(layer);
  return compute(op, evaluate(a, value_of), evaluate(b, value_of));
}

std::string to_string(Dim dim) { return dim.is_constant() ? std::to_string(dim.upper()) : expression_of(dim).text; }

std::string to_string(std::span<const Dim> dims) {
  std::vector<std::string> sizes;
  for (const Dim dim : dims) sizes.push_back(to_string(dim));
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

std::string to_string(const Shape& shape) { return to_string(std::span(shape.begin(), shape.end())); }

}  // namespace nopal
