// Runs the steps that a user's package computes.
#pragma once

#include <cstdint>

#include "lib/runtime/model.h"

namespace nopal::runtime {

inline bool is_custom(const schema::Step& step) { return step.op()->primitive_type() == schema::Primitive::Custom; }

// Fails unless every custom operator of the model is registered.
[[nodiscard]] Status expect_packaged_ops(const Model& model);

// Calls the function only if the package's shape rule gives just these outputs. So neither another version of the
// package nor a damaged bundle can make it write beyond them.
[[nodiscard]] Status run_custom_step(const Model& model, uint32_t step, const Tensor* const* inputs,
                                     const Tensor* const* outputs);

}  // namespace nopal::runtime
