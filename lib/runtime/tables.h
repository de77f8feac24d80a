// The bundle's FlatBuffer tables, and short ways to read them.
#pragma once

#include <cstdint>
#include <span>

#include "lib/primitives/dim.h"
#include "lib/primitives/primitive.h"
#include "schemas/bundle_generated.h"

namespace nopal::runtime {

// An absent vector is empty.
template <class Number>
std::span<const Number> span_of(const flatbuffers::Vector<Number>* numbers) {
  return numbers != nullptr ? std::span(numbers->data(), numbers->size()) : std::span<const Number>();
}
template <class Struct>
std::span<const Struct> span_of(const flatbuffers::Vector<const Struct*>* structs) {
  return {reinterpret_cast<const Struct*>(structs->Data()), structs->size()};
}

inline std::span<const Function> stages_of(const schema::Step& step) {
  const std::span<const uint8_t> stages = span_of(step.stages());
  return {reinterpret_cast<const Function*>(stages.data()), stages.size()};
}

inline ElementType element_of(const schema::Tensor& tensor) { return static_cast<ElementType>(tensor.element()); }
inline bool is_constant(const schema::Tensor& tensor) { return tensor.data() != nullptr; }
inline const char* name_of(const schema::Tensor& tensor) { return flatbuffers::GetCstring(tensor.name()); }

inline Packing packing_of(const schema::Tensor& tensor) {
  const schema::Packing* stored = tensor.packing();
  return stored != nullptr ? Packing{stored->block(), stored->depth(), stored->groups(), stored->width()} : Packing{};
}

// The kinds of dim that are operations follow the order of DimOp.
constexpr DimOp op_of(schema::DimKind kind) {
  return static_cast<DimOp>(static_cast<int>(kind) - static_cast<int>(schema::DimKind::add));
}
constexpr schema::DimKind kind_of(DimOp op) {
  return static_cast<schema::DimKind>(static_cast<int>(op) + static_cast<int>(schema::DimKind::add));
}
static_assert(op_of(schema::DimKind::floor_divide) == DimOp::floor_divide && op_of(schema::DimKind::max) == DimOp::max);

}  // namespace nopal::runtime
