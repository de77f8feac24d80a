#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_rotary(const Inference& step) {
  const int64_t pairs = step.params<schema::Rotary>().pairs();
  for (const TensorType& input : step.inputs) {
    if (input.element != ElementType::f32 || input.shape.rank() == 0) return "the inputs must be f32, and not scalars";
  }
  const Shape& x = step.inputs[0].shape;
  if (pairs < 1 || x.back().upper() < 2 * pairs) return "the rows don't hold that many pairs";
  for (const TensorType& table : step.inputs.subspan(1)) {
    if (table.shape.back() != pairs && table.shape.back() != 2 * pairs)
      return "the cosines and sines must have an entry for each pair, or for each of its members";
    Shape rows = table.shape;
    rows[rows.rank() - 1] = 1;
    if (!broadcast(rows, x) || rows != x) return "the cosines and sines can't be broadcast to the input";
  }
  step.outputs[0] = step.inputs[0];
  return nullptr;
}

Fault evaluate_rotary(const Evaluation& step) {
  const auto& params = step.params<schema::Rotary>();
  const Tensor& output = *step.outputs[0];
  const int64_t pairs = params.pairs();
  for_each_index(output.shape, output.rank - 1, [&](const Index& row) {
    const auto row_of = [&](const Tensor& tensor) {
      return &element_at<float>(tensor, broadcast_offset_of(tensor, row, output.rank));
    };
    const float *x = row_of(*step.inputs[0]), *cosines = row_of(*step.inputs[1]), *sines = row_of(*step.inputs[2]);
    float* y = row_of(output);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const auto turn = [&](int64_t member, float partner) {
        const auto entry_in = [&](int table) { return step.inputs[table]->columns() == pairs ? pair : member; };
        y[member] = math::fma(partner, sines[entry_in(2)], x[member] * cosines[entry_in(1)]);
      };
      const int64_t first = params.interleaved() ? 2 * pair : pair, second = first + (params.interleaved() ? 1 : pairs);
      turn(first, -x[second]);
      turn(second, x[first]);
    }
    for (int64_t i = 2 * pairs; i < output.columns(); ++i) y[i] = x[i];
  });
  return nullptr;
}

}  // namespace

const Definition rotary{.infer = infer_rotary, .evaluate = evaluate_rotary, .least_inputs = 3, .most_inputs = 3};

}  // namespace nopal::primitives
