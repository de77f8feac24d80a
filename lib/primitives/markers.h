// The primitives that mark where blocks of steps begin and end. See "Control flow" in schemas/primitives.fbs.
#pragma once

#include "schemas/primitives_generated.h"

namespace nopal {

inline constexpr int max_block_depth = 32;

// Else does both.
constexpr bool begins_block(schema::Primitive primitive) {
  return primitive == schema::Primitive::If || primitive == schema::Primitive::Else ||
         primitive == schema::Primitive::Loop;
}
constexpr bool ends_block(schema::Primitive primitive) {
  return primitive == schema::Primitive::Else || primitive == schema::Primitive::EndIf ||
         primitive == schema::Primitive::EndLoop;
}
constexpr bool is_marker(schema::Primitive primitive) { return begins_block(primitive) || ends_block(primitive); }

// The marker that ends the block which this one begins.
constexpr schema::Primitive ending_of(schema::Primitive beginning) {
  if (beginning == schema::Primitive::Loop) return schema::Primitive::EndLoop;
  return beginning == schema::Primitive::If ? schema::Primitive::Else : schema::Primitive::EndIf;
}

}  // namespace nopal
