// x * scale + shift with constant coefficients: what a BatchNorm, a bias and a change of scale all are.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/ir/graph.h"

namespace nopal {

struct Affine {
  double scale = 1;
  double shift = 0;

  double operator()(double x) const { return x * scale + shift; }
  Affine then(const Affine& next) const { return {scale * next.scale, next(shift)}; }
  friend bool operator==(const Affine&, const Affine&) = default;
};

// One map for all elements, or one for each index along the last axis.
struct AffineMap {
  std::vector<Affine> channels = {Affine{}};

  const Affine& operator[](size_t channel) const { return channels[channels.size() == 1 ? 0 : channel]; }
  AffineMap then(const AffineMap& next) const;

  bool scales() const;
  bool shifts() const;
  bool is_finite() const;  // as float32

  // Constants with `count` elements; with one, a scalar.
  Value& scale_constant(const Builder& builder, size_t count) const;
  Value& shift_constant(const Builder& builder, size_t count) const;
};

// For a stage that is such a map, whose operands are finite f32 scalars or vectors.
std::optional<AffineMap> affine_map_of(const Stage& stage);

// The number in an f32 constant of one element.
std::optional<float> scalar_of(const Value& value);

}  // namespace nopal
