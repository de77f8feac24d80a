// Where packed u4 weights lie. Freestanding.
#pragma once

#include <stdint.h>

#include "lib/primitives/element_type.h"
#include "lib/primitives/packing.h"

namespace nopal {

// Eight elements share four bytes, the first four in their low halves. So a mask, or a shift and a mask, gives a
// dot-product instruction four terms in order.
struct NibblePlace {
  int64_t byte;
  int shift;
};

constexpr NibblePlace nibble_place(int64_t offset) { return {offset / 8 * 4 + offset % 4, offset % 8 < 4 ? 0 : 4}; }

// Of that many elements of a packed tensor.
constexpr int64_t packed_bytes(ElementType element, int64_t count) {
  return element == ElementType::u4 ? divide_up(count, 8) * 4 : count * size_of(element);
}

}  // namespace nopal
