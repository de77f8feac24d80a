// Which fusions `convert` would make in a model and which it would decline, for `nopal inspect`.
#pragma once

#include <optional>
#include <string>

#include "cmd/nopal/model_flags.h"
#include "lib/support/error.h"
#include "passes/context.h"

namespace nopal {

struct FusionSurvey {
  PassContext context;           // of what was declined, it keeps only the fusions
  std::optional<Error> failure;  // why the model doesn't convert
};

// Any model may be inspected, so one that doesn't convert is an error only if there are flags for converting it.
FusionSurvey survey_fusions(const std::string& model, const ModelFlags& flags);

}  // namespace nopal
