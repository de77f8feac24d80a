// The registered packages of custom operators, and a node's attributes as their functions take them.
#pragma once

#include <array>
#include <string_view>

#include "lib/primitives/primitive.h"
#include "lib/runtime/nopal_op.h"

namespace nopal::runtime {

// Null if no package has it.
const nopal_op* find_packaged_op(std::string_view name);

using OpAttributes = std::array<nopal_op_attribute, NOPAL_OP_MAX_ATTRIBUTES + 1>;

// They point into the parameters.
Fault list_attributes(const schema::Custom& params, OpAttributes& attributes);

constexpr DimOp dim_op_of(nopal_op_arithmetic operation) { return static_cast<DimOp>(operation); }
static_assert(dim_op_of(NOPAL_OP_DIVIDE) == DimOp::floor_divide && dim_op_of(NOPAL_OP_MAX) == DimOp::max);

}  // namespace nopal::runtime
