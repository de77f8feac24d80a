#include "formats/data/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string_view>
#include <utility>

#include "formats/data/text_lines.h"
#include "lib/primitives/elements.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

using NpyType = std::pair<std::string_view, ElementType>;
constexpr auto npy_types = [] {
  using enum ElementType;
  return std::to_array<NpyType>({{"f4", f32},
                                 {"f2", f16},
                                 {"f8", f64},
                                 {"i1", i8},
                                 {"u1", u8},
                                 {"i2", i16},
                                 {"u2", u16},
                                 {"i4", i32},
                                 {"u4", u32},
                                 {"i8", i64},
                                 {"u8", u64},
                                 {"b1", boolean}});
}();

Error damaged_npy(std::string_view cause) {
  return Error("the NumPy file is {}", cause).advise("save it again with np.save(), or copy it again");
}

// The header is a Python dictionary. This is the text from a key's value onwards.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  const std::string_view value = colon == std::string_view::npos ? "" : trim(dictionary.substr(colon + 1));
  if (value.empty()) throw damaged_npy(fmt::format("damaged: its header has no '{}'", key));
  return value;
}

void parse_descr(std::string_view value, NpyHeader& header) {
  if (value.starts_with('[')) throw Error("the array has named fields").advise("save a plain array of numbers");
  std::string_view code = value.substr(1, std::min<size_t>(value.find(value[0], 1) - 1, 16));
  header.big_endian = code.starts_with('>');
  code = trim(code, "<>|=");
  if (code.starts_with('O')) {
    throw Error("the array holds pickled Python objects")
        .advise("save arrays of numbers; samples of different shapes go in a file each, and named inputs in a .npz");
  }
  const auto* type = std::ranges::find(npy_types, code, &NpyType::first);
  if (type == npy_types.end()) {
    throw Error("the array's type, '{}', is not a real number or a boolean", code)
        .advise("save it as float32, or as integers, with astype()");
  }
  header.element = type->second;
}

std::vector<int64_t> parse_npy_shape(std::string_view value) {
  const size_t end = value.find(')');
  if (!value.starts_with('(') || end == std::string_view::npos) throw damaged_npy("damaged: its shape is no tuple");
  std::vector<int64_t> shape;
  for (const std::string_view word : split_fields(value.substr(1, end - 1), ", L")) {  // Python 2 wrote (3L, 4L)
    int64_t size = -1;
    if (std::from_chars(word.data(), word.data() + word.size(), size).ptr != word.data() + word.size() || size < 0) {
      throw damaged_npy("damaged: its shape holds something that is no size");
    }
    shape.push_back(size);
  }
  if (shape.size() > max_rank) throw Error("the array has {} axes, and the limit is {}", shape.size(), max_rank);
  return shape;
}

void expect_all_data(const NpyHeader& header, size_t present) {
  // Empty axes count as 1 in the test for overflow, so that no stride overflows either.
  int64_t bytes = size_of(header.element);
  for (const int64_t size : header.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      throw damaged_npy("damaged: its shape is vast");
  }
  if (std::ranges::count(header.shape, 0) > 0) bytes = 0;
  if (std::cmp_less(present, bytes)) {
    throw damaged_npy(fmt::format("cut short: {} {} takes {} bytes, and {} are there", shape_text(header.shape),
                                  name_of(header.element), bytes, present));
  }
  if (std::cmp_greater(present, bytes)) {
    throw Error("{} more bytes follow the array, as when np.save() is called twice on one open file", present - bytes)
        .advise("save one array a file, or np.stack() them");
  }
}

// The whole array (`first_axis` is 0) or its row `index` (`first_axis` is 1), in C order and little-endian.
Array gather(const Bytes& file, const NpyHeader& header, int first_axis, int64_t index) {
  const auto rank = static_cast<int>(header.shape.size());
  const int width = size_of(header.element);
  Array array{header.element, {header.shape.begin() + first_axis, header.shape.end()}};
  const size_t size = array.count() * width;

  std::vector<std::byte> bytes;
  if (header.fortran_order) {
    Tensor stored = array.tensor();
    int64_t stride = first_axis == 0 ? 1 : header.shape[0];
    for (int axis = first_axis; axis < rank; stride *= header.shape[axis++]) stored.strides[axis - first_axis] = stride;
    bytes.reserve(size);
    for_each_index(stored.shape, stored.rank, [&](const Index& at) {
      const std::byte* element = file.data() + header.data_offset + (index + offset_of(stored, at)) * width;
      bytes.insert(bytes.end(), element, element + width);
    });
  } else {
    array.bytes = file.slice(header.data_offset + index * size, size);
    if (!header.big_endian && reinterpret_cast<uintptr_t>(array.bytes.data()) % width == 0) return array;
    bytes.assign(array.bytes.data(), array.bytes.data() + size);
  }
  if (header.big_endian) {
    for (auto element = bytes.begin(); element != bytes.end(); element += width) std::reverse(element, element + width);
  }
  array.bytes = Bytes::own(std::move(bytes));
  return array;
}

}  // namespace

bool is_npy(const Bytes& file) { return file.text().starts_with(npy_magic); }

NpyHeader parse_npy_header(const Bytes& file) {
  constexpr size_t length_offset = 8, longest_header = 1 << 16;
  if (file.size() == 0) throw damaged_npy("empty");
  if (!is_npy(file))
    throw Error("it is not a NumPy .npy file").advise("save it with np.save(), not with tofile() or pickle");
  if (file.size() < length_offset + 4) throw damaged_npy("cut short in its header");
  const auto version = static_cast<int>(file.data()[npy_magic.size()]);
  if (version < 1 || version > 3) throw damaged_npy(fmt::format("of version {}, and Nopal reads 1 to 3", version));

  const size_t length_bytes = version == 1 ? 2 : 4, start = length_offset + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + length_offset, length_bytes);
  if (length > file.size() - start) throw damaged_npy("cut short in its header");
  if (length > longest_header) throw damaged_npy("damaged: its header is over 64 KB");

  const std::string_view dictionary = file.text().substr(start, length);
  NpyHeader header{.data_offset = start + length};
  parse_descr(value_of(dictionary, "descr"), header);
  header.fortran_order = value_of(dictionary, "fortran_order").starts_with("True");
  header.shape = parse_npy_shape(value_of(dictionary, "shape"));
  expect_all_data(header, file.size() - header.data_offset);
  return header;
}

Array parse_npy(const Bytes& file) { return gather(file, parse_npy_header(file), 0, 0); }

Array parse_npy_row(const Bytes& file, int64_t index) {
  const NpyHeader header = parse_npy_header(file);
  if (header.shape.empty() || index < 0 || index >= header.shape[0]) {
    throw Error("an array of shape {} has no row {}", shape_text(header.shape), index);
  }
  return gather(file, header, 1, index);
}

}  // namespace nopal
