#include <cmath>

#include "lib/primitives/definition.h"

namespace nopal::primitives {
namespace {

Fault infer_eliminate(const Inference& step) {
  const TensorType& x = step.inputs[0];
  const int rank = x.shape.rank();
  if (x.element != ElementType::f32 || rank < 2) return "the input must be matrices of f32";
  if ((x.shape[rank - 2] - x.shape.back()).lower() > 0) return "the matrices have more rows than columns";
  step.outputs[0] = x;
  step.outputs[1] = {ElementType::f32, Shape(x.shape.begin(), x.shape.end() - 2)};
  return nullptr;
}

// Gives the determinant. A singular matrix is left with NaN throughout.
double reduce_rows(float* matrix, int64_t rows, int64_t columns, int64_t pitch) {
  const auto row_at = [=](int64_t row) { return std::span(matrix + row * pitch, columns); };
  double determinant = 1;
  for (int64_t k = 0; k < rows; ++k) {
    int64_t largest = k;
    for (int64_t i = k + 1; i < rows; ++i) {
      if (std::abs(row_at(i)[k]) > std::abs(row_at(largest)[k])) largest = i;
    }
    const std::span<float> own = row_at(k);
    if (largest != k) std::ranges::swap_ranges(own, row_at(largest));
    const float pivot = own[k];
    if (pivot == 0) {
      for (int64_t i = 0; i < rows; ++i) std::ranges::fill(row_at(i), NAN);
      return 0;
    }
    determinant *= largest != k ? -pivot : pivot;
    for (float& entry : own) entry /= pivot;
    for (int64_t i = 0; i < rows; ++i) {
      const float times = row_at(i)[k];
      for (int64_t j = k; i != k && j < columns; ++j) row_at(i)[j] = std::fma(-times, own[j], row_at(i)[j]);
    }
  }
  return determinant;
}

Fault evaluate_eliminate(const Evaluation& step) {
  const Tensor &y = *step.outputs[0], &determinants = *step.outputs[1];
  copy_elements(*step.inputs[0], y);
  for_each_index(y.shape, y.rank - 2, [&](const Index& index) {
    const int64_t rows = y.shape[y.rank - 2];
    store_real(determinants, offset_of(determinants, index),
               rows == 0 ? 1 : reduce_rows(&element_at<float>(y, offset_of(y, index)), rows, y.columns(), y.pitch()));
  });
  return nullptr;
}

}  // namespace

const Definition eliminate{
    .infer = infer_eliminate, .evaluate = evaluate_eliminate, .count_outputs = [](const schema::Op&) { return 2; }};

}  // namespace nopal::primitives
