// The routine `stages` has lighter forms, with the same call and the same results.
#pragma once

#include <span>

#include "passes/selection/binder.h"

namespace nopal {

// Whether the routine `activation` can apply these, the last stages of a layer.
bool is_one_activation(std::span<const Stage> stages);

// Gives the nodes whose results are a vector or two `stages_short`.
void shorten_stages(Graph& graph, const Binder& binder);

}  // namespace nopal
