#include <cmath>
#include <utility>

#include "lib/primitives/definition.h"
#include "lib/primitives/region_bins.h"

namespace nopal::primitives {
namespace {

using schema::RegionKind;

Fault infer_region_pool(const Inference& step) {
  const auto& params = step.params<schema::RegionPool>();
  const TensorType &x = step.inputs[0], &regions = step.inputs[1], &pictures = step.inputs[2];
  if (x.element != ElementType::f32 || regions.element != ElementType::f32 || pictures.element != ElementType::i64) {
    return "the input and the regions must be f32, and the pictures' numbers i64";
  }
  if (x.shape.rank() != 4 || pictures.shape.rank() != 1 || regions.shape != Shape{pictures.shape[0], 4}) {
    return "the input must be [N, H, W, C], the regions [R, 4] and the pictures' numbers [R]";
  }
  if (params.kind() > RegionKind::MAX || params.rows() < 1 || params.columns() < 1 || params.samples() < 0) {
    return "the parameters are impossible";
  }
  step.outputs[0] = {ElementType::f32, {regions.shape[0], params.rows(), params.columns(), x.shape[3]}};
  return nullptr;
}

// The pixels that a bin touches are from the first of these up to the second.
std::pair<int64_t, int64_t> pixels_of(const BinSide& side) {
  const auto inside = [&](float offset) {
    const float at = std::min(side.region_start + offset, static_cast<float>(side.size));
    return at > 0 ? std::min(static_cast<int64_t>(at), side.size) : 0;
  };
  return {inside(std::floor(static_cast<float>(side.number) * side.length)),
          inside(std::ceil(static_cast<float>(side.number + 1) * side.length))};
}

struct Bin {
  const float* picture;
  BinSide down, across;
  std::span<float> result;
};

void add_sample(const Bin& bin, const Neighbours& row, const Neighbours& column, RegionKind kind) {
  std::array<const float*, 4> x{};
  std::array<float, 4> w{};
  for (size_t i = 0; i < 4; ++i) {
    x[i] = bin.picture + row.offsets[i / 2] + column.offsets[i % 2];
    w[i] = row.weights[i / 2] * column.weights[i % 2];
  }
  float* y = bin.result.data();
  if (kind == RegionKind::average) {
    for (size_t c = 0; c < bin.result.size(); ++c)
      y[c] += w[0] * x[0][c] + w[1] * x[1][c] + w[2] * x[2][c] + w[3] * x[3][c];
    return;
  }
  for (size_t i = 0; i < 4; ++i) {  // ONNX takes the largest of the weighted terms, not of their sums
    for (size_t c = 0; c < bin.result.size(); ++c) y[c] = std::max(y[c], w[i] * x[i][c]);
  }
}

Fault pool_samples(const Bin& bin, const schema::RegionPool& params) {
  const float rows = bin.down.sample_count(params.samples()), columns = bin.across.sample_count(params.samples());
  if (rows > most_bin_samples || columns > most_bin_samples) return "a region's bin is more than 4096 pixels long";
  const bool has_samples = rows > 0 && columns > 0, averages = params.kind() == RegionKind::average;
  std::ranges::fill(bin.result, averages || !has_samples ? 0 : -INFINITY);
  if (!has_samples) return nullptr;
  for (int i = 0; i < static_cast<int>(rows); ++i) {
    const Neighbours row = bin.down.sample(i, rows);
    for (int j = 0; j < static_cast<int>(columns); ++j)
      add_sample(bin, row, bin.across.sample(j, columns), params.kind());
  }
  if (averages) std::ranges::for_each(bin.result, [count = rows * columns](float& sum) { sum /= count; });
  return nullptr;
}

void pool_pixels(const Bin& bin) {
  const auto [top, bottom] = pixels_of(bin.down);
  const auto [left, right] = pixels_of(bin.across);
  std::ranges::fill(bin.result, top < bottom && left < right ? -INFINITY : 0);
  for (int64_t row = top; row < bottom; ++row) {
    for (int64_t column = left; column < right; ++column) {
      const float* x = bin.picture + row * bin.down.stride + column * bin.across.stride;
      for (size_t c = 0; c < bin.result.size(); ++c) bin.result[c] = std::max(bin.result[c], x[c]);
    }
  }
}

Fault evaluate_region_pool(const Evaluation& step) {
  const auto& params = step.params<schema::RegionPool>();
  const Tensor &x = *step.inputs[0], &regions = *step.inputs[1], &y = *step.outputs[0];
  if (x.count() == 0) return "the pictures are empty";
  Index index{};
  do {
    const int64_t picture = element_at<int64_t>(*step.inputs[2], index[0]);
    if (picture < 0 || picture >= x.shape[0]) return "a region's picture is not in the batch";
    const float* region = &element_at<float>(regions, index[0] * regions.pitch());
    const Bin bin{&element_at<float>(x, picture * x.strides[0]),
                  {region[1], region[3] / static_cast<float>(params.rows()), index[1], x.shape[1], x.strides[1]},
                  {region[0], region[2] / static_cast<float>(params.columns()), index[2], x.shape[2], x.strides[2]},
                  std::span(&element_at<float>(y, offset_of(y, index)), y.columns())};
    if (params.kind() == RegionKind::max_of_pixels) {
      pool_pixels(bin);
    } else if (const Fault fault = pool_samples(bin, params)) {
      return fault;
    }
  } while (advance(index, y.shape, 3));
  return nullptr;
}

}  // namespace

const Definition region_pool{
    .infer = infer_region_pool, .evaluate = evaluate_region_pool, .least_inputs = 3, .most_inputs = 3};

}  // namespace nopal::primitives
