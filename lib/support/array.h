// A dense, immutable tensor that owns or shares its data: a constant of the graph, a sample, or a result.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lib/primitives/tensor.h"
#include "lib/support/bytes.h"

namespace nopal {

template <class T>
consteval ElementType element_type_of() {
  using enum ElementType;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? i8 : u8;
  if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? i16 : u16;
  if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? i32 : u32;
  return std::is_signed_v<T> ? i64 : u64;
}

struct Array {
  ElementType element = ElementType::f32;
  std::vector<int64_t> shape;
  Bytes bytes;  // in C order and the host's byte order, aligned for the element type

  template <class T>
  static Array of(std::vector<int64_t> shape, std::vector<T> values) {
    return {element_type_of<T>(), std::move(shape), Bytes::own(std::move(values))};
  }
  template <class T>
  static Array scalar(T value) {
    return of<T>({}, {value});
  }
  template <class T>
  static Array vector(std::vector<T> values) {
    const auto count = static_cast<int64_t>(values.size());
    return of<T>({count}, std::move(values));
  }

  int64_t count() const;

  // The elements in place. Throws unless T is their type.
  template <class T>
  std::span<const T> values() const {
    expect_element(element_type_of<T>());
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  // A view for reading, valid while the bytes are.
  Tensor tensor() const;

  void expect_element(ElementType expected) const;
};

// A dense copy of a tensor at any strides.
Array copy_of(const Tensor& tensor);

// The same values in another type, as ONNX's Cast gives them: towards zero for integers. Out of range, a float
// saturates.
Array cast(const Array& array, ElementType element);

// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);

}  // namespace nopal
