// The types of a tensor's elements. Freestanding: the kernels include it too.
#pragma once

#include <stdint.h>

namespace nopal {

// The numbers are stored in bundles: append only. u4 is for weights: one to a byte, or two when packed (nibbles.h).
enum class ElementType : uint8_t { f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean, u4 };

struct ElementTraits {
  char name[5];  // not a pointer, which a kernel's copy of the table could not hold
  int bytes;
};

inline constexpr ElementTraits element_traits[] = {{"f32", 4}, {"f16", 2}, {"bf16", 2}, {"f64", 8}, {"i8", 1},
                                                   {"u8", 1},  {"i16", 2}, {"u16", 2},  {"i32", 4}, {"u32", 4},
                                                   {"i64", 8}, {"u64", 8}, {"bool", 1}, {"u4", 1}};
inline constexpr int element_type_count = sizeof element_traits / sizeof element_traits[0];

constexpr const char* name_of(ElementType type) { return element_traits[static_cast<int>(type)].name; }
constexpr int size_of(ElementType type) { return element_traits[static_cast<int>(type)].bytes; }
constexpr bool is_float(ElementType type) { return type <= ElementType::f64; }

}  // namespace nopal
