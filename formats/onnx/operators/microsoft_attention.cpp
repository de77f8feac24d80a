// The attention and rotary operators of com.microsoft, which ONNX Runtime's optimizer and model builder leave in files.
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/heads.h"

namespace nopal::importer {
namespace {

int heads_attribute(Lowering& n, std::string_view name) { return small_integer(n.required<int64_t>(name), name); }

void refuse_inputs_from(const Lowering& n, size_t first, std::string_view what) {
  for (size_t index = first; index < n.input_count(); ++index) {
    if (n.has_input(index)) throw Unsupported("{} (input {}) is not supported", what, index);
  }
}

// The keys that a padding mask shows. It holds lengths, ends and then starts, or a flag for each key or for each pair.
Value& unpadded_keys(Lowering& n, size_t index, Dim batch, Dim keys) {
  Value& mask = n.cast(n.input_of_rank(index, 1, 3), ElementType::i64);
  if (mask.rank() > 1) {
    return n.exact(Operation::less, 0,
                   n.reshape(mask, {mask.shape()[0], 1, mask.rank() == 3 ? mask.shape()[1] : 1, mask.shape().back()}));
  }
  const auto part = [&](Dim first) -> Value& { return n.with_trailing_axes(n.slice(mask, 0, first, batch), 3); };
  Value& before_end = n.exact(Operation::less, n.range(keys), part(0));
  if (mask.shape()[0] == batch) return before_end;
  if (mask.shape()[0] != batch * 2) throw Unsupported("a mask of cumulated lengths is not supported");
  return n.exact(Operation::min, before_end, n.exact(Operation::less_equal, part(batch), n.range(keys)));
}

// What Attention and MultiHeadAttention have in common, once they have their heads.
Value& attend_with_padding(Lowering& n, AttentionInputs inputs, size_t padding, Dim past) {
  constexpr size_t bias = 5;
  const float filter = n.real("mask_filter_value", -10000);
  if (n.has_input(padding))
    inputs.keep_where(n, unpadded_keys(n, padding, inputs.queries.shape()[0], inputs.keys.shape()[2]), filter);
  if (n.has_input(bias))
    inputs.mask = inputs.mask != nullptr ? &n.apply(n.input(bias), Function::add, {*inputs.mask}) : &n.input(bias);
  if (n.flag("unidirectional") && inputs.queries.shape()[2] != 1) inputs.causal_past = past;
  inputs.scale = n.real("scale", 0);
  return attend(n, inputs);
}

// It has the projection too, and its past and present hold the keys and then the values.
Value& lower_projected_attention(Lowering& n) {
  if (n.flag("do_rotary")) throw Unsupported("do_rotary is not supported");
  if (n.flag("past_present_share_buffer")) throw Unsupported("past_present_share_buffer is not supported");
  n.disregard({"rotary_embedding_dim"});
  refuse_inputs_from(n, 6, "the length of a shared past");
  Value* all = &matrix_product(n, n.input_of_rank(0, 3, 3), n.input_of_rank(1, 2, 2));
  if (n.has_input(2)) all = &n.apply(*all, Function::add, {n.input(2)});
  const Integers widths = n.attribute<Integers>("qkv_hidden_sizes").value_or(Integers(3, fixed(all->shape()[2]) / 3));
  if (widths.size() != 3) throw Error("its qkv_hidden_sizes has {} entries, not 3", widths.size());

  std::vector<Value*> parts;
  Dim start = 0;
  for (const int64_t width : widths) {
    Value& columns = n.slice(*all, 2, start, small_integer(width, "hidden size"));
    parts.push_back(&split_heads(n, columns, heads_attribute(n, "num_heads")));
    start = start + width;
  }
  const Dim past = n.has_input(4) ? n.input_of_rank(4, 5, 5).shape()[3] : 0;
  for (const int i : {1, 2}) {
    if (n.has_input(4)) parts[i] = &n.concat({&n.without_axes(n.slice(n.input(4), 0, i - 1, 1), {0}), parts[i]}, 2);
  }
  if (n.wants(1)) {
    const Sizes stacked = joined<Dim>({{1}, sizes_of(*parts[1])});
    n.set_output(1, n.concat({&n.reshape(*parts[1], stacked), &n.reshape(*parts[2], stacked)}, 0));
  }
  return attend_with_padding(n, {*parts[0], *parts[1], *parts[2]}, 3, past);
}

// Input 0, 1 or 2 of MultiHeadAttention, as [batch, tokens, channels] unless it is by heads already. Those that are
// left out are packed into the one before, which is then [batch, tokens, heads, 2 or 3, size].
Value& unpacked_input(Lowering& n, size_t index) {
  size_t holder = index;
  while (holder > 0 && !n.has_input(holder)) --holder;
  Value& x = n.input_of_rank(holder, holder == index ? 3 : 5, 5);
  if (x.rank() < 5) return x;
  const Shape& shape = x.shape();
  return n.reshape(n.slice(x, 3, static_cast<int64_t>(index - holder), 1), {shape[0], shape[1], shape[2] * shape[4]});
}

Value& lower_multi_head_attention(Lowering& n) {
  refuse_inputs_from(n, 8, "a shared past");
  const int heads = heads_attribute(n, "num_heads");
  std::vector<Value*> parts;
  Dim start = 0;
  for (const size_t index : {0, 1, 2}) {
    Value* x = &unpacked_input(n, index);
    if (x->rank() == 3 && n.has_input(3))
      x = &n.apply(*x, Function::add, {n.slice(n.input_of_rank(3, 1, 1), 0, start, x->shape()[2])});
    parts.push_back(x->rank() == 3 ? &split_heads(n, *x, heads) : x);
    start = start + parts.back()->shape()[3] * heads;
  }
  const AttentionInputs inputs{*parts[0], after_past(n, *parts[1], 6), after_past(n, *parts[2], 7)};
  n.set_output(1, inputs.keys);
  n.set_output(2, inputs.values);
  return attend_with_padding(n, inputs, 4, inputs.keys.shape()[2] - parts[1]->shape()[2]);
}

// Each row of a batch has its own length, so its new keys go to their own place in the cache. That grows to the total
// length, which must follow from the shapes, or stays as it is if it is longer.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Lowering& n)
      : n_(n),
        batch_(n.input_of_rank(0, 3, 3).shape()[0]),
        tokens_(n.input().shape()[1]),
        past_(n.has_input(3) ? n.input_of_rank(3, 4, 4).shape()[2] : 0),
        last_keys_(n.reshape(n.cast(n.input(5), ElementType::i64), {batch_, 1})),
        positions_(token_positions()) {}

  Value& lower() {
    refuse_inputs_from(n_, 11, "a head sink or a quantized cache");
    if (n_.integer("smooth_softmax", -1) == 1) throw Unsupported("smooth_softmax is not supported");
    const int heads = heads_attribute(n_, "num_heads"), key_heads = heads_attribute(n_, "kv_num_heads");
    const Dim size = n_.input().shape()[2] / (n_.has_input(1) ? heads : heads + 2 * key_heads);
    const auto part = [&](size_t index, int first_head, int count) -> Value& {
      return split_heads(
          n_, n_.has_input(1) ? n_.input(index) : n_.slice(n_.input(), 2, size * first_head, size * count), count);
    };
    const Dim length = max(past_, n_.size_input(6));
    AttentionInputs inputs{.queries = rotated(part(0, 0, heads)),
                           .keys = cached(rotated(part(1, heads, key_heads)), 3, length),
                           .values = cached(part(2, heads + key_heads, key_heads), 4, length),
                           .causal_past = length - tokens_,
                           .scale = n_.real("scale", 0),
                           .softcap = n_.real("softcap", 0)};
    n_.set_output(1, inputs.keys);
    n_.set_output(2, inputs.values);
    if (n_.has_input(10)) {
      Value& bias = n_.input_of_rank(10, 4, 4);
      inputs.mask = &n_.pad(bias, 3, 0, length - bias.shape()[3], 0);
    }
    inputs.keep_where(n_, visible_keys(length));
    return attend(n_, inputs);
  }

 private:
  // [batch, tokens]. A first prompt that is padded ends before its last token.
  Value& token_positions() {
    Value& first = n_.exact(Operation::max, n_.exact(Operation::subtract, last_keys_, n_.size(tokens_ - 1)), 0);
    return n_.exact(Operation::add, first, n_.range(tokens_));
  }

  Value& rotated(Value& x) {
    const bool interleaved = n_.flag("rotary_interleaved");
    if (!n_.flag("do_rotary")) return x;
    Value* positions = n_.has_input(9) ? &n_.input_of_rank(9, 2, 2) : &positions_;
    Value &cosines = n_.input_of_rank(7, 2, 2), &sines = n_.input_of_rank(8, 2, 2);
    return rotate_heads(
        n_, x, {n_.gather(cosines, 0, {positions}), n_.gather(sines, 0, {positions}), cosines.shape()[1], interleaved});
  }

  Value& cached(Value& x, size_t past, Dim length) {
    if (!n_.has_input(past)) return n_.pad(x, 2, 0, length - tokens_, 0);
    Value& rows = n_.with_trailing_axes(n_.range(batch_), 2);
    Value& heads = n_.with_trailing_axes(n_.range(x.shape()[1]), 1);
    return n_.add({schema::ScatterT{},
                   {&n_.pad(n_.input(past), 2, 0, length - past_, 0), &x, &rows, &heads,
                    &n_.reshape(positions_, {batch_, 1, tokens_})}});
  }

  Value& visible_keys(Dim length) {
    Value &keys = n_.range(length), &own = n_.reshape(positions_, {batch_, 1, tokens_, 1});
    Value* visible =
        &n_.exact(Operation::less_equal, keys, n_.exact(Operation::min, own, n_.with_trailing_axes(last_keys_, 2)));
    if (const int64_t window = n_.integer("local_window_size", -1); window >= 0)
      visible = &n_.exact(Operation::min, *visible,
                          n_.exact(Operation::less, n_.exact(Operation::subtract, own, keys), n_.size(window)));
    return *visible;
  }

  Lowering& n_;
  Dim batch_, tokens_, past_;
  Value& last_keys_;
  Value& positions_;
};

Value& lower_group_query_attention(Lowering& n) { return GroupQueryAttention(n).lower(); }

// One position stands for the first token's.
Value& lower_cached_rotary_embedding(Lowering& n) {
  if (n.real("scale", 1) != 1) throw Unsupported("a scale other than 1 is not supported");
  if (n.flag("is_packed_batching")) throw Unsupported("is_packed_batching is not supported");
  Value &input = n.input_of_rank(0, 3, 4), &cosines = n.input_of_rank(2, 2, 2), &sines = n.input_of_rank(3, 2, 2);
  const int heads = small_integer(n.integer("num_heads", 0), "num_heads", 0);
  const int rotated = small_integer(n.integer("rotary_embedding_dim", 0), "rotary_embedding_dim", 0);
  const Dim size = cosines.shape()[1] * 2;
  Value& x = input.rank() == 4 ? input : split_heads(n, input, heads > 0 ? heads : input.shape()[2] / size);

  Value* positions = &n.input_of_rank(1, 0, 2);
  if (positions->rank() < 2) positions = &n.exact(Operation::add, n.reshape(*positions, {1, 1}), n.range(x.shape()[2]));
  Value& y = rotate_heads(n, x,
                          {n.gather(cosines, 0, {positions}), n.gather(sines, 0, {positions}),
                           (rotated > 0 ? rotated : x.shape()[3]) / 2, n.flag("interleaved")});
  return input.rank() == 4 ? y : join_heads(n, y);
}

constexpr Operator microsoft_attention_table[] = {
    {"com.microsoft::Attention", lower_projected_attention},
    {"com.microsoft::GroupQueryAttention", lower_group_query_attention},
    {"com.microsoft::MultiHeadAttention", lower_multi_head_attention},
    {"com.microsoft::RotaryEmbedding", lower_cached_rotary_embedding},
};

}  // namespace

Family microsoft_attention_operators() { return microsoft_attention_table; }

}  // namespace nopal::importer
