// What every primitive offers: a shape rule, and its meaning in portable C++ (the reference kernels). The compiler's
// verifier and constant folder, and the runtime's verifier and fallback, all go through infer() and evaluate().
#pragma once

#include <cstdint>
#include <span>

#include "lib/primitives/dim.h"
#include "lib/primitives/functions.h"
#include "lib/primitives/tensor.h"
#include "schemas/primitives_generated.h"

namespace nopal {

// Null when all is well, and otherwise a static text that says what is wrong.
using Fault = const char*;

inline constexpr int64_t max_elements = int64_t{1} << 40;

struct TensorType {
  ElementType element = ElementType::f32;
  Shape shape;
};

// One use of a primitive. Its inputs are the primitive's own, then the operands of each stage in turn.
template <class Size, class Input, class Output>
struct Invocation {
  const schema::Op* op = nullptr;
  std::span<const Function> stages;
  std::span<const Size> dims;
  std::span<const Input> inputs;
  std::span<Output> outputs;

  template <class Params>
  const Params& params() const {
    return *static_cast<const Params*>(op->primitive());
  }
};

using Inference = Invocation<Dim, TensorType, TensorType>;
using Evaluation = Invocation<int64_t, const Tensor*, const Tensor* const>;

// Checks parameters and inputs, whatever they hold, and fills in the outputs. A condition on symbolic sizes passes
// unless it fails for all of them: the runtime asks again with the actual sizes.
Fault infer(const Inference& step);

// Computes outputs of the types that infer() gave. A tensor's last axis is contiguous, and its rows are evenly spaced.
// It faults only on the data, such as a bad index.
Fault evaluate(const Evaluation& step);

// A primitive with an epilogue computes in float32, takes stages, and may store any type that is_storable() accepts.
// An integer is stored rounded to the nearest even and saturated, and NaN as its lowest value.
bool has_epilogue(schema::Primitive primitive);
constexpr bool is_storable(ElementType element) { return element == ElementType::f32 || element == ElementType::u8; }

// How many outputs a step of this op has.
int output_count(const schema::Op& op);

// Whether that input may be a packed constant.
bool reads_packed(schema::Primitive primitive, int input);

// How many of a step's inputs are operands of its stages.
int operand_count(std::span<const Function> stages);

}  // namespace nopal
