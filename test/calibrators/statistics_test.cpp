#include "calibrators/statistics.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "lib/support/array.h"
#include "test/support/catch.h"

namespace nopal {
namespace {

// Each is of another size, over many octaves, so that the histograms' windows have to slide.
std::vector<Array> samples_of_many_sizes(int count, int64_t rows, int64_t channels) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<Array> samples;
  for (int i = 0; i < count; ++i) {
    const float size = std::exp2(3 * normal(random));
    std::vector<float> values(rows * channels);
    for (float& value : values) value = random() % 4 == 0 ? 0 : size * normal(random);
    samples.push_back(Array::of<float>({rows, channels}, values));
  }
  return samples;
}

Fold fold_of(std::span<const Array> samples) {
  Fold fold(samples.front().shape.back());
  for (const Array& sample : samples) add_sample(fold, sample.tensor(), 1);
  return fold;
}

TEST_CASE("an exact sum loses nothing to cancellation") {
  ExactSum sum;
  for (const float term : {3e38F, 1e-30F, 0.25F, -3e38F, -0.25F}) sum.add(term);
  CHECK(sum.value() == double{1e-30F});
}

TEST_CASE("statistics don't depend on the samples' order, and merge exactly") {
  std::vector<Array> samples = samples_of_many_sizes(24, GENERATE(1, 30, 1000), 5);
  const Fold in_order = fold_of(samples);
  std::mt19937 random(2);
  for (const size_t split : {1, 7, 12, 23}) {
    std::ranges::shuffle(samples, random);
    CHECK(fold_of(samples) == in_order);
    Fold merged = fold_of(std::span(samples).first(split));
    const Fold rest = fold_of(std::span(samples).subspan(split));
    for (size_t c = 0; c < merged.size(); ++c) merged[c].merge(rest[c]);
    CHECK(merged == in_order);
  }
}

TEST_CASE("statistics agree with sums over the values") {
  const int rows = GENERATE(100, 1000);
  const double tolerance = rows == 100 ? 0.06 : 0.3;  // of many rows, the histograms take only some
  std::mt19937 random(3);
  std::normal_distribution<float> normal(0.5, 1);
  TensorStatistics statistics(1);
  std::vector<float> all;
  for (int i = 0; i < 100'000 / rows; ++i) {
    std::vector<float> values(rows);
    for (float& value : values) value = std::max(normal(random), 0.0F);
    all.insert(all.end(), values.begin(), values.end());
    add_sample(statistics.folds[0], Array::vector(values).tensor(), std::nullopt);
  }
  const auto sum_of = [&](auto term) {
    double sum = 0;
    for (const double x : all) sum += term(x);
    return sum;
  };
  const Moments moments = statistics.moments()[0];
  CHECK(moments.mean == Approx(sum_of([](double x) { return x; }) / 1e5));
  CHECK(moments.power == Approx(sum_of([](double x) { return x * x; }) / 1e5));
  CHECK(moments.nonzero == sum_of([](double x) { return x != 0; }) / 1e5);

  const ChannelStatistics& channel = statistics.folds[0][0];
  CHECK(channel.positive.extreme() == std::ranges::max(all));
  CHECK(channel.negative.extreme() == 0);
  CHECK(channel.positive.clipping_error(channel.positive.extreme()) == 0);
  for (const double limit : {1.0, 1.7, 2.5}) {
    const double error = sum_of([&](double x) { return x > limit ? (x - limit) * (x - limit) : 0; });
    CHECK(channel.positive.clipping_error(limit) == Approx(error).epsilon(tolerance));
  }
}

TEST_CASE("channels may lie along any axis, and rows may lie apart") {
  Fold expected(2), planar(2), apart(2);
  add_sample(expected, Array::of<float>({3, 2}, {1, -4, 2, -5, 3, 0}).tensor(), 1);
  add_sample(planar, Array::of<float>({2, 3}, {1, 2, 3, -4, -5, 0}).tensor(), 0);
  CHECK(planar == expected);

  const Array wide = Array::of<float>({3, 3}, {1, -4, 99, 2, -5, 99, 3, 0, 99});
  Tensor columns = wide.tensor();
  columns.shape[1] = 2;
  add_sample(apart, columns, 1);
  CHECK(apart == expected);
}

}  // namespace
}  // namespace nopal
