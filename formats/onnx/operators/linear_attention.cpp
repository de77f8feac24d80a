// Linear attention: a scan over the tokens, whose state is one matrix for each head.
#include <cmath>

#include "formats/onnx/blocks.h"
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

// From [B, T, heads * size] to [T, B, heads * repeats, rows, size / rows], with each head repeated.
Value& tokens_first(Lowering& n, Value& x, Dim heads, Dim repeats = 1, Dim rows = 1) {
  const Dim batch = x.shape()[0], length = x.shape()[1], size = x.shape()[2] / heads;
  Value& split = n.reshape(n.move_axis(x, 1, 0), {length, batch, heads, 1, size});
  return n.reshape(n.broadcast(split, {length, batch, heads, repeats, size}),
                   {length, batch, heads * repeats, rows, size / rows});
}

// The state is kept as [B, heads, value size, key size], so that both products are along its rows.
struct DeltaRule {
  bool decays, corrects, keeps_states;
  float scale;

  // The token's entries are its query, key and value, and then its decay and rate if the rule has them.
  Handover step(Lowering& n, const Iteration& token) const {
    using enum Function;
    Value &query = *token.entries[0], &key = *token.entries[1];
    Value& decayed = decays ? n.apply(*token.carried[0], mul, {*token.entries[3]}) : *token.carried[0];
    Value* update = token.entries[2];
    if (corrects)
      update = &n.chain(n.matmul_transposed(key, decayed), {{sub_from, {*update}}, {mul, {*token.entries.back()}}});
    Value& state = n.apply(decayed, add_scaled, {n.move_axis(*update, 3, 2), key});
    Handover next{.carried = {&state}, .stacked = {&n.apply(n.matmul_transposed(query, state), mul, {scale})}};
    if (keeps_states) next.stacked.push_back(&state);
    return next;
  }
};

Value& lower_linear_attention(Lowering& n) {
  n.disregard({"chunk_size"});
  Value &queries = n.input_of_rank(0, 3, 3), &keys = n.input_of_rank(1, 3, 3), &values = n.input_of_rank(2, 3, 3);
  const int query_heads = small_integer(n.required<int64_t>("q_num_heads"), "q_num_heads"),
            key_heads = small_integer(n.required<int64_t>("kv_num_heads"), "kv_num_heads"),
            value_heads = small_integer(n.integer("v_num_heads", 0), "v_num_heads", 0);
  const int heads = value_heads > 0 ? value_heads : key_heads, repeats = heads / key_heads,
            readers = query_heads / key_heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0 || (value_heads > 0 && readers != 1)) {
    throw Error("its numbers of heads don't fit each other");
  }
  const Dim batch = queries.shape()[0], key_size = keys.shape()[2] / key_heads, value_size = values.shape()[2] / heads;
  const std::string_view name = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const float scale = n.real("scale", 0);
  const DeltaRule rule{name.starts_with("gated"), name.ends_with("delta"), n.wants(2),
                       scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(fixed(key_size)))};
  if (n.has_input(4) != rule.decays || n.has_input(5) != rule.corrects) {
    throw Error("its decay or its beta doesn't go with the rule '{}'", name);
  }

  std::vector<Value*> scanned{&tokens_first(n, queries, key_heads, repeats, readers),
                              &tokens_first(n, keys, key_heads, repeats), &tokens_first(n, values, heads)};
  if (rule.decays) scanned.push_back(&tokens_first(n, n.apply(n.input_of_rank(4, 3, 3), Function::exp), heads));
  if (rule.corrects) scanned.push_back(&n.with_trailing_axes(n.move_axis(n.input_of_rank(5, 3, 3), 1, 0), 2));
  Value& past = n.has_input(3) ? n.move_axis(n.input_of_rank(3, 4, 4), 3, 2) : n.number(0);
  const LoopResults results = emit_scan(n, {&n.broadcast(past, {batch, heads, value_size, key_size})}, scanned,
                                        [&](const Iteration& token) { return rule.step(n, token); });
  n.set_output(1, n.move_axis(*results.carried[0], 3, 2));
  if (rule.keeps_states) n.set_output(2, n.transpose(*results.stacks[1], {1, 0, 2, 4, 3}));
  return n.move_axis(n.reshape(*results.stacks[0], {queries.shape()[1], batch, value_size * heads * readers}), 0, 1);
}

constexpr Operator linear_attention_table[] = {
    {"LinearAttention", lower_linear_attention},
};

}  // namespace

Family linear_attention_operators() { return linear_attention_table; }

}  // namespace nopal::importer
