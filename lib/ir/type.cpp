#include "lib/ir/type.h"

namespace nopal {

int64_t Type::max_bytes() const {
  if (packing) return packing.size(shape[0].upper(), shape.count(1, rank()).upper()) * size_of(element);
  int64_t bytes = size_of(element);
  for (const Dim dim : shape) bytes = compute(DimOp::multiply, bytes, dim.upper());
  return bytes;
}

}  // namespace nopal
