#include "lib/ir/type.h"

#include "lib/primitives/nibbles.h"

namespace nopal {

int64_t Type::max_bytes() const {
  if (packing) return packed_bytes(element, packing.size(shape[0].upper(), shape.count(1, rank()).upper()));
  int64_t bytes = size_of(element);
  for (const Dim dim : shape) bytes = compute(DimOp::multiply, bytes, dim.upper());
  return bytes;
}

}  // namespace nopal
