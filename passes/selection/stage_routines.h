// The routine `stages` has lighter forms, with the same call and the same results.
#pragma once

#include <span>

#include "passes/selection/binder.h"

namespace nopal {

// Whether the routine `activation` can apply these, the last stages of a layer.
bool is_one_activation(std::span<const Stage> stages);

// Gives tiny results `stages_short`, and all others `stages_plain` if none of them needs more.
void choose_stage_routines(Graph& graph, const Binder& binder);

}  // namespace nopal
