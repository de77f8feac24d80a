#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_concat(const Inference& step) {
  const int axis = step.params<schema::Concat>().axis();
  TensorType joined = step.inputs[0];
  if (axis < 0 || axis >= joined.shape.rank()) return "the inputs have no such axis";
  for (const TensorType& piece : step.inputs.subspan(1)) {
    if (piece.element != joined.element) return "the inputs' types differ";
    Shape expected = joined.shape;
    if (piece.shape.rank() == expected.rank()) expected[axis] = piece.shape[axis];
    if (piece.shape != expected) return "the inputs' shapes differ along another axis";
    joined.shape[axis] = joined.shape[axis] + piece.shape[axis];
  }
  step.outputs[0] = joined;
  return nullptr;
}

Fault evaluate_concat(const Evaluation& step) {
  const int axis = step.params<schema::Concat>().axis();
  Tensor place = *step.outputs[0];
  for (const Tensor* piece : step.inputs) {
    place.shape[axis] = piece->shape[axis];
    copy_elements(*piece, place);
    place = shifted(place, piece->shape[axis] * place.strides[axis]);
  }
  return nullptr;
}

}  // namespace

const Definition concat{.infer = infer_concat, .evaluate = evaluate_concat, .most_inputs = any_inputs};

}  // namespace nopal::primitives
