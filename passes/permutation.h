// Permutations of axes, as a transpose has them: axis i of the result is axis perm[i] of the input.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "lib/ir/graph.h"

namespace nopal {

using Permutation = std::vector<int>;

inline Permutation permutation_of(const Node& transpose) { return transpose.op().get<schema::Transpose>().perm; }

inline bool is_identity(const Permutation& perm) { return std::ranges::is_sorted(perm); }

inline Permutation inverse(const Permutation& perm) {
  Permutation result(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis) result[perm[axis]] = static_cast<int>(axis);
  return result;
}

// Reorders a list that has an entry for each axis, or several such lists end to end.
template <class T>
std::vector<T> permuted(const std::vector<T>& entries, const Permutation& perm) {
  std::vector<T> result;
  result.reserve(entries.size());
  for (size_t first = 0; first < entries.size(); first += perm.size()) {
    for (const int axis : perm) result.push_back(entries[first + axis]);
  }
  return result;
}

// Whether the elements stay in their order, because only axes of size 1 move past others.
inline bool keeps_order(const Shape& input, Permutation perm) {
  std::erase_if(perm, [&](int axis) { return input[axis] == 1; });
  return std::ranges::is_sorted(perm);
}

}  // namespace nopal
