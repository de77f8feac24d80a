// ONNX's many modes of resizing differ only in their positions and weights, which the importer works out.
#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_resize(const Inference& step) {
  const int axis = step.params<schema::Resize>().axis();
  const TensorType &x = step.inputs[0], &positions = step.inputs[1];
  if (axis < 0 || axis >= x.shape.rank()) return "the input has no such axis";
  if (positions.element != ElementType::i64 || positions.shape.rank() != 1)
    return "the positions must be a list of i64";
  if (x.shape[axis] == 0) return "the input is empty";
  if (step.inputs.size() == 3) {
    const TensorType& weights = step.inputs[2];
    if (x.element != ElementType::f32 || weights.element != ElementType::f32) return "input and weights must be f32";
    if (weights.shape.rank() != 2 || weights.shape[0] != positions.shape[0])
      return "each position needs a row of weights";
  }
  step.outputs[0] = x;
  step.outputs[0].shape[axis] = positions.shape[0];
  return nullptr;
}

// The elements at one position along the axis, or at the nearest edge.
Tensor layer_at(const Tensor& tensor, int axis, int64_t position) {
  Tensor layer = shifted(tensor, std::clamp<int64_t>(position, 0, tensor.shape[axis] - 1) * tensor.strides[axis]);
  layer.shape[axis] = 1;
  return layer;
}

void blend_layers(const Tensor& x, int axis, int64_t first, std::span<const float> weights, const Tensor& to) {
  for_each_broadcast(std::array{&to}, [&](const auto& at) { element_at<float>(to, at[0]) = 0; });
  for (int64_t tap = 0; tap < std::ssize(weights); ++tap) {
    if (weights[tap] == 0) continue;
    const Tensor from = layer_at(x, axis, compute(DimOp::add, first, tap));
    for_each_broadcast(std::array{&to, &from}, [&](const auto& at) {
      auto& sum = element_at<float>(to, at[0]);
      sum = math::fma(element_at<float>(from, at[1]), weights[tap], sum);
    });
  }
}

Fault evaluate_resize(const Evaluation& step) {
  const int axis = step.params<schema::Resize>().axis();
  const Tensor &x = *step.inputs[0], &y = *step.outputs[0];
  for (int64_t i = 0; i < y.shape[axis]; ++i) {
    const int64_t first = element_at<int64_t>(*step.inputs[1], i);
    if (step.inputs.size() == 2) {
      copy_elements(layer_at(x, axis, first), layer_at(y, axis, i));
    } else {
      const Tensor& weights = *step.inputs[2];
      const std::span row(static_cast<const float*>(weights.data) + i * weights.pitch(), weights.columns());
      blend_layers(x, axis, first, row, layer_at(y, axis, i));
    }
  }
  return nullptr;
}

}  // namespace

const Definition resize{.infer = infer_resize, .evaluate = evaluate_resize, .least_inputs = 2, .most_inputs = 3};

}  // namespace nopal::primitives
