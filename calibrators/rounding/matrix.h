// The linear algebra of weight rounding. Its results depend neither on the threads nor on the machine's caches.
#pragma once

#include <cstdint>

#define EIGEN_NO_CPUID
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

namespace nopal {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Ref<const Matrix>;

enum class Part : uint8_t { whole, lower_triangle };

// a times b transposed. Outside the part that is asked for, the result holds anything.
Matrix times_transposed(const MatrixView& a, const MatrixView& b, Part part = Part::whole);

// The top square of m is the lower triangle of a symmetric H, with any rows B below it. They become L and B·L⁻ᵀ, where
// H = L·Lᵀ. False if H is not positive definite.
bool factor_and_solve(Matrix& m);

}  // namespace nopal
