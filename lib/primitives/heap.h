// A binary heap of positions, in memory that the caller lends.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace nopal::primitives {

template <class Precedes>
class Heap {
 public:
  Heap(std::span<int64_t> positions, Precedes precedes) : positions_(positions), precedes_(precedes) {
    for (size_t at = positions_.size() / 2; at > 0; --at) sink(at - 1);
  }

  bool empty() const { return positions_.empty(); }

  // Takes out the first in the order, and leaves it just behind those that remain.
  int64_t pop() {
    const int64_t first = positions_.front();
    std::swap(positions_.front(), positions_.back());
    positions_ = positions_.first(positions_.size() - 1);
    sink(0);
    return first;
  }

 private:
  void sink(size_t at) {
    for (size_t child = 2 * at + 1; child < positions_.size(); child = 2 * at + 1) {
      if (child + 1 < positions_.size() && precedes_(positions_[child + 1], positions_[child])) ++child;
      if (!precedes_(positions_[child], positions_[at])) return;
      std::swap(positions_[at], positions_[child]);
      at = child;
    }
  }

  std::span<int64_t> positions_;
  Precedes precedes_;
};

}  // namespace nopal::primitives
