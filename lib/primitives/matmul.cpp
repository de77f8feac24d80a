#include "lib/primitives/epilogue.h"
#include "lib/primitives/products.h"

namespace nopal::primitives {
namespace {

Fault infer_matmul(const Inference& step) {
  const auto& params = step.params<schema::Matmul>();
  Shape a = step.inputs[0].shape, b = step.inputs[1].shape;
  if (a.rank() < 2 || b.rank() < 2) return "both factors need at least two axes";
  if (const Fault fault = check_factors(step.inputs)) return fault;
  if ((params.swap_a() || params.swap_b()) && step.inputs[1].element != ElementType::f32)
    return "only f32 factors may be swapped";
  if (params.swap_a()) std::swap(a[a.rank() - 2], a[a.rank() - 1]);
  if (params.swap_b()) std::swap(b[b.rank() - 2], b[b.rank() - 1]);
  if (a.back() != b.back()) return "the factors' inner sizes differ";

  Shape shape(a.begin(), a.end() - 2);
  if (!broadcast(shape, Shape(b.begin(), b.end() - 2))) return "the factors' batches can't be broadcast together";
  shape.push_back(a[a.rank() - 2]);
  shape.push_back(b[b.rank() - 2]);
  step.outputs[0] = {ElementType::f32, shape};
  return nullptr;
}

// `index` is that of the first element of one matrix of the output.
void multiply_matrices(const Evaluation& step, Index index) {
  const Tensor &a = *step.inputs[0], &y = *step.outputs[0];
  Tensor dense_b = *step.inputs[1];
  dense_b.set_strides();
  const int64_t first_of_a = broadcast_offset_of(a, index, y.rank),
                first_of_b = broadcast_offset_of(dense_b, index, y.rank);
  const int64_t rows = y.shape[y.rank - 2], terms = a.columns();

  for (int64_t first_row = 0; first_row < rows; first_row += Products::most_rows) {
    const auto count = static_cast<int>(std::min<int64_t>(Products::most_rows, rows - first_row));
    std::array<int64_t, Products::most_rows> offsets;
    for (int i = 0; i < count; ++i) offsets[i] = first_of_a + (first_row + i) * a.pitch();
    for (int64_t column = 0; column < y.columns(); ++column) {
      Products products(step, count);
      products.add(offsets.data(), 0, first_of_b + column * terms, terms);
      for (int i = 0; i < count; ++i) {
        index[y.rank - 2] = first_row + i;
        index[y.rank - 1] = column;
        finish(step, index, products.sum(i));
      }
    }
  }
}

// The tensor as it would be if it were not swapped.
Tensor unswapped(Tensor factor, bool is_swapped) {
  if (is_swapped) {
    std::swap(factor.shape[factor.rank - 2], factor.shape[factor.rank - 1]);
    std::swap(factor.strides[factor.rank - 2], factor.strides[factor.rank - 1]);
  }
  return factor;
}

Fault multiply_swapped(const Evaluation& step, const schema::Matmul& params) {
  const Tensor a = unswapped(*step.inputs[0], params.swap_a()), b = unswapped(*step.inputs[1], params.swap_b());
  const Tensor& y = *step.outputs[0];
  if (b.packing) return "packed weights can't be in a swapped product";
  for_each_index(y.shape, y.rank, [&](const Index& index) {
    const auto first_term = [&](const Tensor& factor, int64_t row) {
      Index start = index;
      start[y.rank - 2] = row;
      start[y.rank - 1] = 0;
      return broadcast_offset_of(factor, start, y.rank);
    };
    const int64_t in_a = first_term(a, index[y.rank - 2]), in_b = first_term(b, index[y.rank - 1]);
    float sum = 0;
    for (int64_t term = 0; term < a.columns(); ++term) {
      sum = math::fma(element_at<float>(a, in_a + term * a.strides[a.rank - 1]),
                      element_at<float>(b, in_b + term * b.strides[b.rank - 1]), sum);
    }
    finish(step, index, sum);
  });
  return nullptr;
}

Fault evaluate_matmul(const Evaluation& step) {
  const auto& params = step.params<schema::Matmul>();
  if (params.swap_a() || params.swap_b()) return multiply_swapped(step, params);
  const Tensor& y = *step.outputs[0];
  for_each_index(y.shape, y.rank - 2, [&](const Index& index) { multiply_matrices(step, index); });
  return nullptr;
}

}  // namespace

const Definition matmul{.infer = infer_matmul,
                        .evaluate = evaluate_matmul,
                        .least_inputs = 2,
                        .most_inputs = 3,
                        .has_epilogue = true,
                        .packed_input = 1};

}  // namespace nopal::primitives
