// A primitive with its parameters, held as the same FlatBuffer table that the runtime reads from a bundle.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "schemas/primitives_generated.h"

namespace nopal {

class Op {
 public:
  // Op(schema::ConvT{.stride = {2, 2}})
  template <class Native>
    requires std::is_base_of_v<flatbuffers::NativeTable, Native>
  Op(Native params) : Op(pack(std::move(params))) {}  // NOLINT(google-explicit-constructor): parameters name their op

  // From a name and parameters as to_string() writes them: "conv", "{stride: [2, 2]}".
  static Op parse(std::string_view name, std::string_view params);

  const schema::Op& table() const { return *schema::GetOp(buffer_->data()); }
  schema::Primitive primitive() const { return table().primitive_type(); }

  template <class Params>
  bool is() const {
    return primitive() == schema::PrimitiveTraits<Params>::enum_value;
  }

  // A copy of the parameters, to read or to make another Op from. The op must be of that primitive.
  template <class Params>
  typename Params::NativeTableType get() const {
    if (!is<Params>()) __builtin_trap();
    typename Params::NativeTableType native;
    static_cast<const Params*>(table().primitive())->UnPackTo(&native);
    return native;
  }

  std::string name() const;         // "conv"
  std::string params_text() const;  // "{stride: [2, 2]}", or empty when all are defaults

  // Equal for equal ops.
  std::string_view bytes() const { return {reinterpret_cast<const char*>(buffer_->data()), buffer_->size()}; }
  friend bool operator==(const Op& a, const Op& b) { return a.bytes() == b.bytes(); }

 private:
  explicit Op(const schema::PrimitiveUnion& primitive);

  template <class Native>
  static schema::PrimitiveUnion pack(Native params) {
    schema::PrimitiveUnion primitive;
    primitive.Set(std::move(params));
    return primitive;
  }

  std::shared_ptr<const std::vector<uint8_t>> buffer_;
};

}  // namespace nopal
