// NumPy's .npy format, versions 1 to 3: numbers and booleans, in either byte order, in C or Fortran order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/support/array.h"

namespace nopal {

struct NpyHeader {
  ElementType element = ElementType::f32;
  std::vector<int64_t> shape;
  bool big_endian = false;
  bool fortran_order = false;
  size_t data_offset = 0;
};

bool is_npy(const Bytes& file);

// Also checks that the file holds all of the data. Errors don't name the file: see Error::within().
NpyHeader parse_npy_header(const Bytes& file);

// Shares the file's bytes where they are already laid out as an Array's.
Array parse_npy(const Bytes& file);

// array[index], touching only that part of the file.
Array parse_npy_row(const Bytes& file, int64_t index);

}  // namespace nopal
