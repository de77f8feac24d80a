// What the lowerings of attention and rotary embedding share. Their tensors are [batch, heads, tokens, size].
#pragma once

#include <limits>
#include <optional>

#include "formats/onnx/lowering.h"

namespace nopal::importer {

// The score of a key that a query may not see.
inline constexpr double hidden_score = -std::numeric_limits<double>::infinity();

// From [batch, tokens, heads * size], and back.
Value& split_heads(Lowering& n, Value& x, Dim heads);
Value& join_heads(Lowering& n, Value& x);

// The keys or values of that input, if there is one, and then these.
Value& after_past(Lowering& n, Value& x, size_t past);

struct AttentionInputs {
  Value &queries, &keys, &values;
  Value* mask = nullptr;           // is added to the scores
  std::optional<Dim> causal_past;  // if causal, how many keys come before the first query's own
  float scale = 0;                 // 0 for the usual
  float softcap = 0;

  float effective_scale() const;

  // Gives the score `instead` to each key for which the condition doesn't hold.
  void keep_where(Lowering& n, Value& visible, double instead = hidden_score);
};

// As [batch, tokens, heads * size].
Value& attend(Lowering& n, const AttentionInputs& inputs);

struct RotaryTables {
  Value &cosines, &sines;  // [batch, tokens, at least `pairs`]
  Dim pairs;
  bool interleaved;
};

Value& rotate_heads(Lowering& n, Value& x, const RotaryTables& tables);

}  // namespace nopal::importer
