#include "formats/onnx/operators/heads.h"

#include <cmath>

namespace nopal::importer {

Value& split_heads(Lowering& n, Value& x, Dim heads) {
  if (x.rank() != 3) throw Error("'{}' has {} axes, where batch, tokens and channels are expected", x.name, x.rank());
  return n.move_axis(n.reshape(x, {x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}), 2, 1);
}

Value& join_heads(Lowering& n, Value& x) {
  return n.reshape(n.move_axis(x, 1, 2), {x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]});
}

Value& after_past(Lowering& n, Value& x, size_t past) {
  return n.has_input(past) ? n.concat({&n.input_of_rank(past, 4, 4), &x}, 2) : x;
}

float AttentionInputs::effective_scale() const {
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(fixed(queries.shape()[3])));
}

void AttentionInputs::keep_where(Lowering& n, Value& visible, double instead) {
  mask = &n.select(visible, mask != nullptr ? Operand(*mask) : 0, instead);
}

Value& attend(Lowering& n, const AttentionInputs& inputs) {
  const Shape &queries = inputs.queries.shape(), &keys = inputs.keys.shape();
  Computation attention{.op = schema::AttentionT{.heads = small_integer(fixed(queries[1]), "number of heads"),
                                                 .key_heads = small_integer(fixed(keys[1]), "number of key heads"),
                                                 .scale = inputs.effective_scale(),
                                                 .softcap = std::max(inputs.softcap, 0.0F),
                                                 .causal = inputs.causal_past.has_value()},
                        .inputs = {&inputs.queries, &inputs.keys, &inputs.values}};
  if (inputs.mask != nullptr) {
    // A mask's sizes may be other symbols than the scores'. The broadcast checks at run time that they are equal.
    const Sizes scores{queries[0], queries[1], queries[2], keys[2]};
    Sizes sizes = sizes_of(*inputs.mask);
    for (size_t i = 1; i <= std::min(sizes.size(), scores.size()); ++i) {
      if (Dim& size = sizes[sizes.size() - i]; size != 1) size = scores[scores.size() - i];
    }
    attention.inputs.push_back(&n.broadcast(*inputs.mask, sizes));
  }
  if (inputs.causal_past) attention.dims = {*inputs.causal_past};
  return n.add(std::move(attention));
}

Value& rotate_heads(Lowering& n, Value& x, const RotaryTables& tables) {
  const int pairs = small_integer(fixed(tables.pairs), "number of rotated pairs");
  const auto for_every_head = [&](Value& table) {
    return &n.reshape(n.slice(table, 2, 0, pairs), {table.shape()[0], 1, table.shape()[1], pairs});
  };
  return n.add({schema::RotaryT{.pairs = pairs, .interleaved = tables.interleaved},
                {&x, for_every_head(tables.cosines), for_every_head(tables.sines)}});
}

}  // namespace nopal::importer
