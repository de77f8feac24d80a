// The routine `stages` has two lighter forms, with the same call and the same results.
#pragma once

#include "passes/selection/binder.h"

namespace nopal {

// Gives tiny results `stages_short`, and all others `stages_plain` if none of them needs more.
void choose_stage_routines(Graph& graph, const Binder& binder);

}  // namespace nopal
