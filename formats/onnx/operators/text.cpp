// Counting n-grams of integer tokens.
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

// How often each of grams[count, length] occurs in each row of the tokens, with its items that far apart.
Value& occurrences(Lowering& n, Value& tokens, Value& grams, int64_t spacing) {
  const Dim rows = tokens.shape()[0], count = grams.shape()[0];
  const int64_t length = grams.shape()[1].upper();
  const Dim places = max(tokens.shape()[1] - (length - 1) * spacing, 0);
  Value* matches = &n.number(1, ElementType::boolean);
  for (int64_t item = 0; item < length; ++item) {
    Value& seen = n.reshape(n.slice(tokens, 1, item * spacing, places), {rows, 1, places});
    matches = &n.exact(Operation::min, *matches, n.exact(Operation::equal, seen, n.slice(grams, 1, item, 1)));
  }
  return n.reshape(n.reduce(n.cast(*matches, ElementType::f32), ReduceKind::sum, {2}), {rows, count});
}

// [rows, n-grams of the pool], which lists those of length 1 first, then those of length 2, and so on.
Value& count_grams(Lowering& n, Value& tokens) {
  const std::optional<Integers> pool = n.attribute<Integers>("pool_int64s");
  if (!pool) throw Unsupported("strings are not supported");
  auto starts = n.required<Integers>("ngram_counts");
  starts.push_back(std::ssize(*pool));
  if (starts.size() < 2 || starts[0] != 0 || !std::ranges::is_sorted(starts))
    throw Error("its ngram_counts don't fit its pool");
  const auto shortest = n.required<int64_t>("min_gram_length"), longest = n.required<int64_t>("max_gram_length");
  const int64_t most_skipped = small_integer(n.required<int64_t>("max_skip_count"), "max_skip_count", 0);
  std::vector<Value*> counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Integers items(pool->begin() + starts[length - 1], pool->begin() + starts[length]);
    Value& grams = n.reshape(n.constant(Array::vector(items)), {std::ssize(items) / length, length});
    Value* sum = &n.broadcast(n.number(0), {tokens.shape()[0], grams.shape()[0]});
    const bool is_counted = length >= shortest && length <= longest && !items.empty();
    const int64_t widest = length == 1 ? 1 : std::min(most_skipped + 1, (tokens.shape()[1].upper() - 1) / (length - 1));
    for (int64_t spacing = 1; is_counted && spacing <= widest; ++spacing) {
      sum = &n.apply(*sum, Function::add, {occurrences(n, tokens, grams, spacing)});
    }
    counts.push_back(sum);
  }
  return n.concat(counts, 1);
}

Value& lower_tf_idf_vectorizer(Lowering& n) {
  Value& x = n.input_of_rank(0, 1, 2);
  const Dim rows = x.shape().count(0, x.rank() - 1);
  const auto places = n.required<Integers>("ngram_indexes");
  if (places.empty()) throw Error("it has no ngram_indexes");
  const Dim width = small_integer(std::ranges::max(places), "largest of ngram_indexes", 0) + 1;
  Value* counts = &count_grams(n, n.reshape(n.cast(x, ElementType::i64), {rows, x.shape().back()}));
  const std::string_view mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") counts = &n.apply(*counts, Function::min, {1});
  const auto weights = n.attribute<std::vector<float>>("weights");
  if (weights && mode != "TF") counts = &n.apply(*counts, Function::mul, {n.constant(Array::vector(*weights))});
  Value& y = n.add({schema::ScatterT{.axis = 1, .operation = Operation::add},
                    {&n.broadcast(n.number(0), {rows, width}), counts, &n.constant(Array::vector(places))}});
  return x.rank() == 1 ? n.reshape(y, {width}) : y;
}

constexpr Operator text_table[] = {
    {"TfIdfVectorizer", lower_tf_idf_vectorizer},
};

}  // namespace

Family text_operators() { return text_table; }

}  // namespace nopal::importer
