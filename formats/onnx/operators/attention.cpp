// ONNX's Attention and RotaryEmbedding.
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/heads.h"

namespace nopal::importer {
namespace {

Value& by_heads(Lowering& n, size_t index, std::string_view heads_attribute) {
  Value& x = n.input_of_rank(index, 3, 4);
  const int64_t given = n.integer(heads_attribute, 0);
  return x.rank() == 4 ? x : split_heads(n, x, small_integer(given, heads_attribute));
}

// The node's mask, padding and windows. Causality joins them only where the primitive can't express it.
void mask_scores(Lowering& n, AttentionInputs& inputs, bool spells_out_causality) {
  const Dim queries = inputs.queries.shape()[2], keys = inputs.keys.shape()[2];
  if (n.has_input(3)) {
    Value& mask = n.input_of_rank(3, 1, 4);
    Value& added =
        mask.type.element == ElementType::boolean ? n.select(mask, 0, hidden_score) : n.cast(mask, ElementType::f32);
    inputs.mask = &n.pad(added, mask.rank() - 1, 0, keys - mask.shape().back(), hidden_score);
  }

  const Dim past = n.has_input(4) ? n.input_of_rank(4, 4, 4).shape()[2] : 0;
  Value* offset = &n.size(past);
  if (n.has_input(6)) {
    Value& lengths = n.with_trailing_axes(n.input_of_rank(6, 1, 1), 3);
    inputs.keep_where(n, n.exact(Operation::less, n.range(keys), lengths));
    offset = &n.exact(Operation::subtract, lengths, n.size(queries));
  }
  Value& positions = n.exact(Operation::add, n.with_trailing_axes(n.range(queries), 1), *offset);
  Value& ahead = n.exact(Operation::subtract, n.range(keys), positions);
  const int64_t most_behind = n.integer("left_window_size", -1), most_ahead = n.integer("right_window_size", -1);
  if (n.flag("is_causal")) {
    if (spells_out_causality || n.has_input(6))
      inputs.keep_where(n, n.exact(Operation::less_equal, ahead, 0));
    else
      inputs.causal_past = past;
  }
  if (most_behind >= 0) inputs.keep_where(n, n.exact(Operation::less_equal, n.size(-most_behind), ahead));
  if (most_ahead >= 0) inputs.keep_where(n, n.exact(Operation::less_equal, ahead, n.size(most_ahead)));
}

// The primitive never stores the scores, so a model that asks for them gets them computed apart: scaled, capped, masked
// or as weights.
Value& scores_output(Lowering& n, const AttentionInputs& inputs, int64_t mode) {
  const Shape &queries = inputs.queries.shape(), &keys = inputs.keys.shape();
  Value& grouped = n.reshape(inputs.queries, {queries[0], keys[1], queries[1] / keys[1] * queries[2], queries[3]});
  Value& products = n.reshape(n.matmul_transposed(grouped, inputs.keys), {queries[0], queries[1], queries[2], keys[2]});
  Value* scores = &n.apply(products, Function::mul, {inputs.effective_scale()});
  const float cap = inputs.softcap;
  if (mode >= 1 && cap > 0)
    scores = &n.chain(*scores, {{Function::div, {cap}}, {Function::tanh}, {Function::mul, {cap}}});
  if (mode >= 2 && inputs.mask != nullptr) scores = &n.apply(*scores, Function::add, {*inputs.mask});
  if (mode < 3) return *scores;
  Value& weights = n.softmax(*scores, 3);
  if (inputs.mask == nullptr) return weights;
  Value& is_blind =
      n.exact(Operation::equal, n.reduce(*inputs.mask, ReduceKind::max, {inputs.mask->rank() - 1}), hidden_score);
  return n.select(is_blind, 0, weights);
}

Value& lower_attention(Lowering& n) {
  n.disregard({"softmax_precision"});
  AttentionInputs inputs{.queries = by_heads(n, 0, "q_num_heads"),
                         .keys = after_past(n, by_heads(n, 1, "kv_num_heads"), 4),
                         .values = after_past(n, by_heads(n, 2, "kv_num_heads"), 5),
                         .scale = n.real("scale", 0),
                         .softcap = n.real("softcap", 0)};
  n.set_output(1, inputs.keys);
  n.set_output(2, inputs.values);
  mask_scores(n, inputs, n.wants(3));
  Value& y = attend(n, inputs);

  const int64_t mode = n.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) throw Error("its qk_matmul_output_mode is {}, outside 0..3", mode);
  if (n.wants(3)) n.set_output(3, scores_output(n, inputs, mode));
  return n.input().rank() == 4 ? split_heads(n, y, inputs.queries.shape()[1]) : y;
}

Value& lower_rotary_embedding(Lowering& n) {
  const auto table = [&](size_t index) -> Value& {
    return n.has_input(3) ? n.gather(n.input_of_rank(index, 2, 2), 0, {&n.input_of_rank(3, 2, 2)})
                          : n.input_of_rank(index, 3, 3);
  };
  Value& x = by_heads(n, 0, "num_heads");
  const int given = small_integer(n.integer("rotary_embedding_dim", 0), "rotary_embedding_dim", 0);
  Value& y = rotate_heads(n, x, {table(1), table(2), (given == 0 ? x.shape()[3] : given) / 2, n.flag("interleaved")});
  return n.input().rank() == 4 ? y : join_heads(n, y);
}

constexpr Operator attention_table[] = {
    {"Attention", lower_attention},
    {"RotaryEmbedding", lower_rotary_embedding},
};

}  // namespace

Family attention_operators() { return attention_table; }

}  // namespace nopal::importer
