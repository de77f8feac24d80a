// Matrix products, Einsum among them.
#include <cctype>

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

// Here and in matrix_product(), a vector is a matrix for the while.
Value& times_transposed(Lowering& n, Value& a, Value& b) {
  if (a.rank() != 1) return n.matmul_transposed(a, b);
  Value& y = n.matmul_transposed(n.reshape(a, {1, a.shape()[0]}), b);
  return n.without_axes(y, {y.rank() - 2});
}

Value& lower_matmul(Lowering& n) { return matrix_product(n, n.input(0), n.input(1)); }

// alpha * A * B, where attributes say which of them to transpose.
Value& scaled_product(Lowering& n, Value& a, Value& b) {
  Value& rows = n.flag("transA") && a.rank() > 1 ? n.move_axis(a, a.rank() - 2, a.rank() - 1) : a;
  Value& y = n.flag("transB") && b.rank() > 1 ? times_transposed(n, rows, b) : matrix_product(n, rows, b);
  const float alpha = n.real("alpha", 1);
  return alpha == 1 ? y : n.apply(y, Function::mul, {alpha});
}

Value& lower_fused_matmul(Lowering& n) {
  if (n.flag("transBatchA") || n.flag("transBatchB")) throw Unsupported("transposed batches are not supported");
  return scaled_product(n, n.input(0), n.input(1));
}

Value& lower_gemm(Lowering& n) {
  Value& y = scaled_product(n, n.input(0), n.input_of_rank(1, 2, 2));
  const float beta = n.real("beta", 1);
  if (!n.has_input(2) || beta == 0) return y;
  return n.apply(y, Function::add, {beta == 1 ? n.input(2) : n.apply(n.input(2), Function::mul, {beta})});
}

// A tensor with a letter for each axis. Those of an ellipsis get the digits 0, 1, ... from the last.
struct Term {
  Value* value;
  std::string letters;

  int axis_of(char letter) const { return static_cast<int>(letters.find(letter)); }
  Dim size_of(char letter) const { return value->shape()[axis_of(letter)]; }
};

bool has_letter(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

// Those of `letters` that are among `others`, or that are not.
std::string letters_in(std::string letters, std::string_view others, bool among = true) {
  std::erase_if(letters, [&](char letter) { return has_letter(others, letter) != among; });
  return letters;
}

std::string spelt_out(std::string letters, int64_t rank) {
  const size_t dots = letters.find("...");
  if (dots != std::string::npos) letters.erase(dots, 3);
  if (!std::ranges::all_of(letters, [](unsigned char letter) { return std::isalpha(letter) != 0; })) {
    throw Error("its equation is malformed");
  }
  for (char digit = '0'; dots != std::string::npos && std::ssize(letters) < rank; ++digit)
    letters.insert(dots, 1, digit);
  return letters;
}

Value& in_order(Lowering& n, const Term& term, std::string_view letters) {
  Axes perm;
  for (const char letter : letters) perm.push_back(term.axis_of(letter));
  return n.transpose(*term.value, perm);
}

// A letter that is there twice takes the diagonal.
Term without_repeats(Lowering& n, Term term) {
  for (const char letter : std::string(term.letters)) {
    const int first = term.axis_of(letter), last = static_cast<int>(term.letters.rfind(letter));
    if (first == last) continue;
    Value& diagonal = n.range(term.size_of(letter));
    term.value = &n.gather(n.move_axis(*term.value, last, first + 1), first, {&diagonal, &diagonal});
    term.letters.erase(last, 1);
  }
  return term;
}

Term summed_down_to(Lowering& n, const Term& term, std::string_view kept) {
  Axes axes;
  for (const char letter : letters_in(term.letters, kept, false)) axes.push_back(term.axis_of(letter));
  if (axes.empty()) return term;
  return {&n.without_axes(n.reduce(*term.value, ReduceKind::sum, axes), axes), letters_in(term.letters, kept)};
}

Sizes sizes_for(const Term& term, std::string_view letters) {
  Sizes sizes;
  for (const char letter : letters) sizes.push_back(term.size_of(letter));
  return sizes;
}

// The product of two terms, summed over the letters that are not needed later.
Term contracted(Lowering& n, Term a, Term b, const std::string& needed) {
  a = summed_down_to(n, a, needed + b.letters);
  b = summed_down_to(n, b, needed + a.letters);
  const std::string shared = letters_in(a.letters, b.letters);
  const std::string batch = letters_in(shared, needed), inner = letters_in(shared, needed, false);
  const std::string rows = letters_in(a.letters, shared, false), columns = letters_in(b.letters, shared, false);
  Sizes inner_sizes;
  for (const char letter : inner) inner_sizes.push_back(a.size_of(letter) == 1 ? b.size_of(letter) : a.size_of(letter));

  const auto matrices = [&](const Term& term, const std::string& own) -> Value& {
    Value& full =
        n.broadcast(in_order(n, term, batch + own + inner), joined({sizes_for(term, batch + own), inner_sizes}));
    const Sizes matrix{checked_shape(sizes_for(term, own)).count(), checked_shape(inner_sizes).count()};
    return n.reshape(full, joined({sizes_for(term, batch), matrix}));
  };
  Value& left = matrices(a, rows);
  Value& y = n.matmul_transposed(left, matrices(b, columns));
  return {&n.reshape(y, joined({sizes_of(y, 0, y.rank() - 2), sizes_for(a, rows), sizes_for(b, columns)})),
          batch + rows + columns};
}

std::vector<Term> read_terms(Lowering& n, const std::string& text) {
  if (std::ranges::count(text, ',') + 1 != static_cast<int64_t>(n.input_count()))
    throw Error("its equation doesn't have a term for each input");
  std::vector<Term> terms;
  for (size_t start = 0; Value * input : n.inputs()) {
    const size_t end = text.find(',', start);
    terms.push_back({input, spelt_out(text.substr(start, end - start), input->rank())});
    if (std::ssize(terms.back().letters) != input->rank())
      throw Error("its equation doesn't fit the axes of '{}'", input->name);
    start = end + 1;
  }
  return terms;
}

// With no right-hand side, the result has the ellipsis and then the letters that occur once.
std::string result_letters(const std::string& all, const std::optional<std::string>& given) {
  const std::string ellipsis = letters_in("76543210", all);
  if (given) {
    std::string letters = spelt_out(*given, std::ssize(*given) - 3 + std::ssize(ellipsis));
    const auto fits = [&](char letter) { return has_letter(all, letter) && std::ranges::count(letters, letter) == 1; };
    if (!std::ranges::all_of(letters, fits)) throw Error("its equation's result repeats a letter, or has a new one");
    return letters;
  }
  std::string single = letters_in(all, ellipsis, false);
  std::erase_if(single, [&](char letter) { return all.find(letter) != all.rfind(letter); });
  std::ranges::sort(single);
  return ellipsis + single;
}

Value& lower_einsum(Lowering& n) {
  auto equation = n.required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = read_terms(n, equation.substr(0, arrow));
  const auto letters_from = [&](size_t first) {
    std::string letters;
    for (const Term& term : std::span(terms).subspan(first)) letters += term.letters;
    return letters;
  };
  const std::string result = result_letters(
      letters_from(0), arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)));
  Term product = without_repeats(n, terms[0]);
  for (size_t i = 1; i < terms.size(); ++i)
    product = contracted(n, product, without_repeats(n, terms[i]), result + letters_from(i + 1));
  return in_order(n, summed_down_to(n, product, result), result);
}

constexpr Operator matrix_table[] = {
    {"Einsum", lower_einsum},
    {"Gemm", lower_gemm},
    {"MatMul", lower_matmul},
    {"com.microsoft::FusedMatMul", lower_fused_matmul},
};

}  // namespace

Value& matrix_product(Lowering& n, Value& a, Value& b) {
  if (b.rank() > 1) return times_transposed(n, a, n.move_weights_axis(b, b.rank() - 2, b.rank() - 1));
  Value& y = times_transposed(n, a, n.reshape(b, joined<Dim>({{1}, sizes_of(b)})));
  return n.without_axes(y, {y.rank() - 1});
}

Family matrix_operators() { return matrix_table; }

}  // namespace nopal::importer
