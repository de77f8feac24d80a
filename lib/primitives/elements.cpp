#include "lib/primitives/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

namespace nopal {
namespace {

uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

template <class T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(value);
}

// Calls `use` with a reference to an element of an integer or boolean tensor.
template <class Use>
auto with_integer(const Tensor& tensor, int64_t offset, Use use) {
  switch (tensor.element) {
    case ElementType::i8: return use(element_at<int8_t>(tensor, offset));
    case ElementType::i16: return use(element_at<int16_t>(tensor, offset));
    case ElementType::u16: return use(element_at<uint16_t>(tensor, offset));
    case ElementType::i32: return use(element_at<int32_t>(tensor, offset));
    case ElementType::u32: return use(element_at<uint32_t>(tensor, offset));
    case ElementType::i64: return use(element_at<int64_t>(tensor, offset));
    case ElementType::u64: return use(element_at<uint64_t>(tensor, offset));
    default: return use(element_at<uint8_t>(tensor, offset));
  }
}

template <class Word>
void copy_row(const Tensor& from, const Tensor& to, const Index& row) {
  const int last = to.rank - 1;
  const int64_t from_step = last < 0 ? 1 : from.strides[last], to_step = last < 0 ? 1 : to.strides[last];
  const Word* source = &element_at<Word>(from, offset_of(from, row));
  Word* destination = &element_at<Word>(to, offset_of(to, row));
  for (int64_t i = 0, count = to.columns(); i < count; ++i) {
    std::memmove(destination + i * to_step, source + i * from_step, sizeof(Word));
  }
}

}  // namespace

Tensor shifted(const Tensor& tensor, int64_t offset) {
  Tensor moved = tensor;
  moved.data = static_cast<std::byte*>(tensor.data) + offset * size_of(tensor.element);
  return moved;
}

float half_to_float(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1f, fraction = bits & 0x3ff;
  const float size = exponent == 0
                         ? static_cast<float>(fraction) * 0x1p-24F
                         : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -size : size;
}

uint16_t float_to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000,
                 size = std::bit_cast<uint32_t>(value) & INT32_MAX;
  if (std::isnan(value)) return sign | 0x7e00;
  if (std::abs(value) < 0x1p-14F) return sign | static_cast<uint32_t>(std::rint(std::abs(value) * 0x1p24F));
  const uint32_t rounded = (size + 0xfff + ((size >> 13) & 1)) >> 13;
  return sign | std::min(rounded - (112U << 10), 0x7c00U);
}

double load_real(const Tensor& tensor, int64_t offset) {
  switch (tensor.element) {
    case ElementType::f32: return element_at<float>(tensor, offset);
    case ElementType::f64: return element_at<double>(tensor, offset);
    case ElementType::f16: return half_to_float(element_at<uint16_t>(tensor, offset));
    case ElementType::bf16: return std::bit_cast<float>(uint32_t{element_at<uint16_t>(tensor, offset)} << 16);
    default: return with_integer(tensor, offset, [](auto element) { return static_cast<double>(element); });
  }
}

int64_t load_integer(const Tensor& tensor, int64_t offset) {
  if (is_float(tensor.element)) return saturate<int64_t>(load_real(tensor, offset));
  return with_integer(tensor, offset, [](auto element) { return static_cast<int64_t>(element); });
}

void store_real(const Tensor& tensor, int64_t offset, double value) {
  switch (tensor.element) {
    case ElementType::f32: element_at<float>(tensor, offset) = static_cast<float>(value); break;
    case ElementType::f64: element_at<double>(tensor, offset) = value; break;
    case ElementType::f16: element_at<uint16_t>(tensor, offset) = float_to_half(static_cast<float>(value)); break;
    case ElementType::bf16: element_at<uint16_t>(tensor, offset) = float_to_bfloat(static_cast<float>(value)); break;
    case ElementType::boolean: element_at<uint8_t>(tensor, offset) = value != 0 ? 1 : 0; break;
    default: with_integer(tensor, offset, [&]<class T>(T& element) { element = saturate<T>(value); });
  }
}

void store_integer(const Tensor& tensor, int64_t offset, int64_t value) {
  if (is_float(tensor.element) || tensor.element == ElementType::boolean) {
    store_real(tensor, offset, static_cast<double>(value));
  } else {
    with_integer(tensor, offset, [&]<class T>(T& element) { element = static_cast<T>(value); });
  }
}

void cast_element(const Tensor& from, int64_t from_offset, const Tensor& to, int64_t to_offset) {
  if (is_float(from.element) || is_float(to.element)) {
    store_real(to, to_offset, load_real(from, from_offset));
  } else {
    store_integer(to, to_offset, load_integer(from, from_offset));
  }
}

void copy_element(const Tensor& from, int64_t from_offset, const Tensor& to, int64_t to_offset) {
  const int bytes = size_of(to.element);
  std::memmove(&element_at<std::byte>(to, to_offset * bytes), &element_at<std::byte>(from, from_offset * bytes), bytes);
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (to.count() == 0) return;
  const int bytes = size_of(to.element);
  const auto copy = bytes == 1   ? copy_row<uint8_t>
                    : bytes == 2 ? copy_row<uint16_t>
                    : bytes == 4 ? copy_row<uint32_t>
                                 : copy_row<uint64_t>;
  for_each_index(to.shape, to.rank - 1, [&](const Index& row) { copy(from, to, row); });
}

}  // namespace nopal
