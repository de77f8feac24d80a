#include "cmd/nopal/fusion_survey.h"

#include <vector>

#include "passes/pipeline.h"

namespace nopal {

FusionSurvey survey_fusions(const std::string& model, const ModelFlags& flags) {
  const ModelSettings settings = read_model_flags(flags);
  FusionSurvey survey{.context = {.config = settings.config}};
  try {
    Graph graph = import_onnx(model, settings.import);
    optimize(graph, survey.context);
  } catch (const Error& error) {
    if (flags != ModelFlags()) throw;
    survey.failure = error;
  }
  std::erase_if(survey.context.declined, [](const Declined& entry) { return !entry.fusion; });
  return survey;
}

}  // namespace nopal
