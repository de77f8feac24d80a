// An operator from a user's package. Here its outputs are only what the step declares: the package's own shape rule
// chose them when converting, and the runtime asks it again before it calls the package (lib/runtime/custom_steps.h).
#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

int count_custom_outputs(const schema::Op& op) {
  return static_cast<int>(flatbuffers::VectorLength(op.primitive_as_Custom()->elements()));
}

Fault infer_custom(const Inference& step) {
  const auto& params = step.params<schema::Custom>();
  if (length(params.ranks()) != std::ssize(step.outputs)) return "each output must have a rank";
  std::span<const Dim> dims = step.dims;
  for (int i = 0; i < std::ssize(step.outputs); ++i) {
    const int rank = params.ranks()->Get(i);
    const uint8_t element = params.elements()->Get(i);
    if (element >= element_type_count) return "an output's element type is unknown";
    if (rank < 0 || rank > max_rank || rank > std::ssize(dims)) return "an output's rank is impossible";
    step.outputs[i] = {static_cast<ElementType>(element), Shape(dims.begin(), dims.begin() + rank)};
    dims = dims.subspan(rank);
  }
  return dims.empty() ? nullptr : "the number of dims is wrong";
}

Fault evaluate_custom(const Evaluation& /*step*/) { return "only its package can compute a custom operator"; }

}  // namespace

const Definition custom{.infer = infer_custom,
                        .evaluate = evaluate_custom,
                        .most_inputs = any_inputs,
                        .dims_for_each_axis = any_dims,
                        .count_outputs = count_custom_outputs};

}  // namespace nopal::primitives
