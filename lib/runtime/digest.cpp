#include "lib/runtime/digest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "lib/primitives/elements.h"
#include "lib/runtime/hash.h"
#include "lib/runtime/platform.h"
#include "lib/runtime/runs.h"

namespace nopal::runtime {
namespace {

// SplitMix64: output number `index` of the sequence that starts at `seed`.
uint64_t random_bits(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// CPUs differ in which NaN they give, and in the sign of what they flush to zero.
float canonical(float value) {
  if (std::isnan(value)) return std::numeric_limits<float>::quiet_NaN();
  return std::abs(value) < std::numeric_limits<float>::min() ? 0.0F : value;
}

void add_canonical(Hasher& hasher, std::span<const float> values) {
  std::array<float, 256> chunk;
  while (!values.empty()) {
    const size_t count = std::min(chunk.size(), values.size());
    std::ranges::transform(values.first(count), chunk.begin(), canonical);
    hasher.add(std::as_bytes(std::span(chunk).first(count)));
    values = values.subspan(count);
  }
}

uint64_t hash_of_elements(const Tensor& tensor) {
  Hasher hasher;
  if (tensor.element == ElementType::f32) {
    for_each_run(tensor, [&](int64_t offset, int64_t count) {
      add_canonical(hasher, std::span(&element_at<const float>(tensor, offset), count));
    });
  } else {
    for_each_byte_run(tensor, [&](std::span<const std::byte> run) { hasher.add(run); });
  }
  return hasher.finish();
}

}  // namespace

void draw_input(const Tensor& tensor, uint64_t seed, size_t input, float lowest, float highest) {
  const StandardFloatMode float_mode;
  const bool whole = !is_float(tensor.element);
  const double width = static_cast<double>(highest) - lowest + (whole ? 1 : 0);
  const uint64_t stream = random_bits(seed, input);
  uint64_t index = 0;
  for_each_run(tensor, [&](int64_t offset, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const double value = lowest + width * (static_cast<double>(random_bits(stream, index++) >> 40) * 0x1p-24);
      store_real(tensor, offset + i, whole ? std::floor(value) : value);
    }
  });
}

Digest digest_of(const Tensor& tensor) {
  double squares = 0, projection = 0;
  uint64_t index = 0;
  for_each_run(tensor, [&](int64_t offset, int64_t count) {
    for (int64_t i = 0; i < count; ++i, ++index) {
      const double value = load_real(tensor, offset + i);
      if (!std::isfinite(value)) continue;  // a mask's infinities would hide every other element
      squares += value * value;
      projection += value * (static_cast<double>(random_bits(0, index) & 2) - 1);
    }
  });
  const double root = std::sqrt(static_cast<double>(std::max<uint64_t>(index, 1)));
  return {hash_of_elements(tensor), static_cast<float>(std::sqrt(squares) / root),
          static_cast<float>(projection / root)};
}

bool agrees(const Digest& actual, const Digest& expected, float tolerance) {
  if (actual.hash == expected.hash) return true;
  const float allowed = tolerance * expected.rms;
  return tolerance > 0 && std::abs(actual.rms - expected.rms) <= allowed &&
         std::abs(actual.projection - expected.projection) <= allowed;
}

}  // namespace nopal::runtime
