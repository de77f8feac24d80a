#include "lib/primitives/epilogue.h"

namespace nopal::primitives {
namespace {

Fault infer_norm(const Inference& step) {
  if (step.inputs[0].element != ElementType::f32) return "the input must be f32";
  if (step.inputs[0].shape.rank() == 0) return "the input needs at least one axis";
  step.outputs[0] = step.inputs[0];
  return nullptr;
}

template <class Term>
float mean_of_terms(int64_t count, Term term) {
  std::array<float, math::reduction_lanes> lanes{};
  for (int64_t i = 0; i < count; ++i) lanes[i % math::reduction_lanes] += term(i);
  return math::join_lanes(lanes, [](float a, float b) { return a + b; }) / static_cast<float>(count);
}

Fault evaluate_norm(const Evaluation& step) {
  const auto& params = step.params<schema::Norm>();
  const Tensor& input = *step.inputs[0];
  const int64_t count = input.columns();
  for_each_index(input.shape, input.rank - 1, [&](Index index) {
    const float* x = &element_at<float>(input, offset_of(input, index));
    const float mean = params.rms() ? 0 : mean_of_terms(count, [&](int64_t i) { return x[i]; });
    const float variance = mean_of_terms(count, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const float inverse = 1 / math::sqrt(variance + params.epsilon());
    for (int64_t& i = index[input.rank - 1]; i < count; ++i) finish(step, index, (x[i] - mean) * inverse);
  });
  return nullptr;
}

}  // namespace

const Definition norm{.infer = infer_norm, .evaluate = evaluate_norm, .has_epilogue = true};

}  // namespace nopal::primitives
