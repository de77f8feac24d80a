// What happens to attention's scores between the product of queries and keys and the softmax.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

struct MaskPart {
  enum class Kind : uint8_t {
    add,          // tensor * number is added
    fill_where,   // the number takes a score's place where the tensor holds
    fill_unless,  // or where it doesn't
    floor,        // scores are kept from falling below the number, which is huge
  };

  Kind kind;
  Value* tensor;
  double number;
  Shape scores;  // their shape where it is applied

  // A number so low that it swallows any score might as well be added.
  bool must_replace() const;
};

struct AttentionScores {
  const Node* product = nullptr;
  bool is_transposed = false;  // so that its first factor is the keys
  double scale = 1;
  std::optional<double> softcap;
  std::vector<MaskPart> masks;  // in order, after the scale and the cap
  bool is_shared = false;       // whether anything else reads the scores on their way
};

// Nothing unless the value comes from a matmul by scalings, a cap, masks, and reshapes of its leading axes.
std::optional<AttentionScores> trace_scores(Value& scores);

// Whether it is a reshape that leaves the last two axes alone.
bool regroups_matrices(const Node* node);

}  // namespace nopal
