// The functions that the routine `activation` has.
#pragma once

#include "lib/primitives/functions.h"

namespace nopal::kernels {

inline constexpr Function activations[] = {Function::hard_swish, Function::silu, Function::leaky_relu,
                                           Function::sigmoid,    Function::gelu, Function::gelu_tanh};

}  // namespace nopal::kernels
