// A copy between runs of bytes that are apart.
#pragma once

#include "lib/kernels/common/vector.h"

namespace nopal::kernels::NOPAL_ISA {

NOPAL_INLINE void copy_bytes(uint8_t* to, const uint8_t* from, int64_t count) {
  if (count < vector_bytes) return store_first(to, load_first<Codes>(from, count), count);
  const int64_t last = count - vector_bytes;  // where a vector may overlap the one before it
  for (int64_t done = 0; done < last; done += vector_bytes) store(to + done, load<Codes>(from + done));
  store(to + last, load<Codes>(from + last));
}

}  // namespace nopal::kernels::NOPAL_ISA
