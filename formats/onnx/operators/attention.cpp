// Attention and rotary embedding, as matrix products, softmax and stages.
#include <cmath>
#include <limits>

#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

// [batch, sequence, heads * size] as [batch, heads, sequence, size], unless it is that already.
Value& by_heads(Lowering& n, size_t index, std::string_view heads_attribute) {
  Value& x = n.input_of_rank(index, 3, 4);
  const int64_t given = n.integer(heads_attribute, 0);
  if (x.rank() == 4) return x;
  const Dim heads = small_integer(given, heads_attribute);
  return n.move_axis(n.reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 2, 1);
}

// Back to the layout of the node's first input.
Value& like_first_input(Lowering& n, Value& y) {
  if (n.input().rank() == 4) return y;
  return n.reshape(n.move_axis(y, 1, 2), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
}

Value& after_past(Lowering& n, Value& x, size_t past) {
  return n.has_input(past) ? n.concat({&n.input(past), &x}, 2) : x;
}

// What is added to the scores: the mask, and minus infinity for every key that a query may not see. Null for nothing.
Value* attention_bias(Lowering& n, Dim queries, Dim keys) {
  Value* bias = nullptr;
  if (n.has_input(3)) {
    Value& mask = n.input_of_rank(3, 1, 4);
    Value& added =
        mask.type.element == ElementType::boolean ? n.select(mask, 0, hidden) : n.cast(mask, ElementType::f32);
    bias = &n.pad(added, mask.rank() - 1, 0, keys - mask.shape().back(), hidden);
  }
  const auto keep_where = [&](Value& visible) {
    bias = &n.select(visible, bias != nullptr ? Operand(*bias) : 0, hidden);
  };

  Value* offset = &n.size(n.has_input(4) ? n.input_of_rank(4, 4, 4).shape()[2] : 0);
  if (n.has_input(6)) {
    Value& lengths = n.with_trailing_axes(n.input_of_rank(6, 1, 1), 3);
    keep_where(n.exact(Operation::less, n.range(keys), lengths));
    offset = &n.exact(Operation::subtract, lengths, n.size(queries));
  }
  Value& positions = n.exact(Operation::add, n.with_trailing_axes(n.range(queries), 1), *offset);
  Value& ahead = n.exact(Operation::subtract, n.range(keys), positions);
  const int64_t most_behind = n.integer("left_window_size", -1), most_ahead = n.integer("right_window_size", -1);
  if (n.flag("is_causal")) keep_where(n.exact(Operation::less_equal, ahead, 0));
  if (most_behind >= 0) keep_where(n.exact(Operation::less_equal, n.size(-most_behind), ahead));
  if (most_ahead >= 0) keep_where(n.exact(Operation::less_equal, ahead, n.size(most_ahead)));
  return bias;
}

// The query heads that share a key head are more rows of one matrix, so keys and values are never repeated.
Value& grouped_product(Lowering& n, Value& a, Value& b) {
  const Dim batch = a.shape()[0], heads = a.shape()[1], rows = a.shape()[2], groups = b.shape()[1];
  Value& y = n.matmul_transposed(n.reshape(a, {batch, groups, heads / groups * rows, a.shape()[3]}), b);
  return n.reshape(y, {batch, heads, rows, b.shape()[2]});
}

Value& lower_attention(Lowering& n) {
  n.disregard({"softmax_precision"});
  Value& queries = by_heads(n, 0, "q_num_heads");
  Value& keys = after_past(n, by_heads(n, 1, "kv_num_heads"), 4);
  Value& values = after_past(n, by_heads(n, 2, "kv_num_heads"), 5);
  n.set_output(1, keys);
  n.set_output(2, values);

  const float scale = n.real("scale", 1 / std::sqrt(static_cast<float>(fixed(queries.shape()[3])))),
              cap = n.real("softcap", 0);
  Value& scores = n.apply(grouped_product(n, queries, keys), Function::mul, {scale});
  Value& capped =
      cap > 0 ? n.chain(scores, {{Function::div, {cap}}, {Function::tanh}, {Function::mul, {cap}}}) : scores;
  Value* bias = attention_bias(n, queries.shape()[2], keys.shape()[2]);
  Value& masked = bias != nullptr ? n.apply(capped, Function::add, {*bias}) : capped;
  Value* weights = &n.softmax(masked, 3);
  if (bias != nullptr) {  // a query that sees no key gives zeros
    Value& is_blind = n.exact(Operation::equal, n.reduce(*bias, ReduceKind::max, {bias->rank() - 1}), hidden);
    weights = &n.select(is_blind, 0, *weights);
  }
  const std::array taps{&scores, &capped, &masked, weights};
  const int64_t tap = n.integer("qk_matmul_output_mode", 0);
  if (tap < 0 || tap >= std::ssize(taps)) throw Error("its qk_matmul_output_mode is {}, outside 0..3", tap);
  n.set_output(3, *taps[tap]);
  return like_first_input(n, grouped_product(n, *weights, n.move_axis(values, 2, 3)));
}

// The cosines or sines, as [batch, 1, sequence, pairs].
Value& rotary_table(Lowering& n, size_t index, Dim pairs) {
  Value& table = n.has_input(3) ? n.gather(n.input_of_rank(index, 2, 2), 0, {&n.input_of_rank(3, 2, 2)})
                                : n.input_of_rank(index, 3, 3);
  return n.reshape(n.slice(table, 2, 0, pairs), {table.shape()[0], 1, table.shape()[1], pairs});
}

Value& lower_rotary_embedding(Lowering& n) {
  Value& x = by_heads(n, 0, "num_heads");
  const int given = small_integer(n.integer("rotary_embedding_dim", 0), "rotary_embedding_dim", 0);
  const Dim size = x.shape()[3], pairs = (given == 0 ? size : given) / 2;
  const bool interleaved = n.flag("interleaved");
  Value& first = n.slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  Value& second = interleaved ? n.slice(x, 3, 1, pairs, 2) : n.slice(x, 3, pairs, pairs);
  Value &cosines = rotary_table(n, 1, pairs), &sines = rotary_table(n, 2, pairs);
  Value& real =
      n.chain(first, {{Function::mul, {cosines}}, {Function::sub, {n.apply(second, Function::mul, {sines})}}});
  Value& imaginary = n.chain(first, {{Function::mul, {sines}}, {Function::add_scaled, {second, cosines}}});

  std::vector<Value*> pieces{&real, &imaginary};
  if (interleaved) {
    Value& paired = n.concat({&n.with_trailing_axes(real, 1), &n.with_trailing_axes(imaginary, 1)}, 4);
    pieces = {&n.reshape(paired, joined<Dim>({sizes_of(real, 0, 3), {2 * pairs}}))};
  }
  if (size != 2 * pairs) pieces.push_back(&n.slice(x, 3, 2 * pairs, size - 2 * pairs));
  return like_first_input(n, n.concat(pieces, 3));
}

constexpr Operator attention_table[] = {
    {"Attention", lower_attention},
    {"RotaryEmbedding", lower_rotary_embedding},
};

}  // namespace

Family attention_operators() { return attention_table; }

}  // namespace nopal::importer
