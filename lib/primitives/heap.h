// A binary heap of positions, in memory that the caller lends. Freestanding: a tuned kernel shares it.
#pragma once

#include <stdint.h>

namespace nopal {

template <class Precedes>
class PositionHeap {
 public:
  PositionHeap(int64_t* positions, int64_t count, Precedes precedes)
      : positions_(positions), count_(count), precedes_(precedes) {
    for (int64_t at = count / 2; at > 0; --at) sink(at - 1);
  }

  bool empty() const { return count_ == 0; }

  // Takes out the first in the order, and leaves it just behind those that remain.
  int64_t pop() {
    const int64_t first = positions_[0];
    exchange(0, --count_);
    sink(0);
    return first;
  }

 private:
  void exchange(int64_t i, int64_t j) {
    const int64_t kept = positions_[i];
    positions_[i] = positions_[j];
    positions_[j] = kept;
  }

  void sink(int64_t at) {
    for (int64_t child = 2 * at + 1; child < count_; child = 2 * at + 1) {
      if (child + 1 < count_ && precedes_(positions_[child + 1], positions_[child])) ++child;
      if (!precedes_(positions_[child], positions_[at])) return;
      exchange(at, child);
      at = child;
    }
  }

  int64_t* positions_;
  int64_t count_;
  Precedes precedes_;
};

}  // namespace nopal
