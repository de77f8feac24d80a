// Shape arithmetic: the small integer tensors whose elements are known as sizes, symbolic ones too. The rules are per
// primitive, so whatever is lowered to those primitives is followed.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal::importer {

using Sizes = std::vector<Dim>;

// Whether a tensor of this shape is worth computing while importing. The passes fold larger ones.
bool is_small(const Shape& shape);

class KnownSizes {
 public:
  // The elements in C order.
  std::optional<Sizes> of(const Value& value) const;

  // The elements of a computation's result, which has that type.
  std::optional<Sizes> deduce(const Computation& computation, const Type& result) const;

  void record(const Value& value, Sizes sizes) { recorded_[&value] = std::move(sizes); }

 private:
  std::optional<Sizes> rearranged(Computation computation, size_t data_inputs) const;
  std::optional<std::vector<Sizes>> broadcast_inputs(const Computation& computation, const Shape& shape) const;

  std::unordered_map<const Value*, Sizes> recorded_;
};

}  // namespace nopal::importer
