// With patches X, a row of weights w and its codes q, the error in the output is X·(q - w) - e, where e is what the
// errors of the input cause. Its power is |Lᵀ·(q - w) - z|² and a constant, where L·Lᵀ is the covariance of X, and L·z
// that of X with e. L is triangular, so each code in turn can be chosen to cancel one term of that sum.
#include "calibrators/rounding/compensate.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "calibrators/filters.h"
#include "calibrators/rounding/matrix.h"

namespace nopal {
namespace {

using RowVector = Eigen::RowVectorXf;

RowVector column_means(const MatrixView& m) {
  RowVector sums = RowVector::Zero(m.cols());
  for (int64_t row = 0; row < m.rows(); ++row) sums += m.row(row);
  return sums / static_cast<float>(m.rows());
}

// The last term is rounded first. It has the most variance, because all the others are left to make up for it.
std::vector<int64_t> by_ascending_variance(const MatrixView& patches, const RowVector& means) {
  RowVector powers = RowVector::Zero(patches.cols());
  for (int64_t row = 0; row < patches.rows(); ++row) powers += (patches.row(row) - means).cwiseAbs2();
  std::vector<int64_t> order(patches.cols());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t term) { return std::pair(powers[term], term); });
  return order;
}

// A row for each of those columns.
Matrix centred_columns(const MatrixView& m, const std::vector<int64_t>& order, const RowVector& means) {
  constexpr int64_t strip = 32;  // rows of m that stay in cache
  Matrix result(m.cols(), m.rows());
  for (int64_t first = 0; first < m.rows(); first += strip) {
    for (int64_t i = 0; i < m.cols(); ++i) {
      for (int64_t row = first; row < std::min(first + strip, m.rows()); ++row) {
        result(i, row) = m(row, order[i]) - means[order[i]];
      }
    }
  }
  return result;
}

// The fewer the rows for each term, the more of their correlations are chance. The floor keeps the weights of a
// channel that the samples never woke from being moved at will.
void damp(Matrix& covariance, int64_t rows) {
  const float share = 0.001F + 0.1F * static_cast<float>(covariance.cols()) / static_cast<float>(rows);
  const float floor = share * covariance.diagonal().mean() + 0.1F * static_cast<float>(rows);
  covariance.diagonal() = covariance.diagonal().array() * (1 + share) + floor;
}

// L above a row of z for each output. The z are shrunk by as much as the even and the odd samples disagree on them.
std::optional<Matrix> factored_problem(const Matrix& x, const Matrix& e, int64_t even_rows) {
  const int64_t terms = x.rows(), outputs = e.rows(), odd_rows = x.cols() - even_rows;
  const int64_t witnesses = std::min<int64_t>(outputs, 32);
  Matrix m(terms + outputs + witnesses, terms);
  m.topRows(terms) = times_transposed(x, x, Part::lower_triangle);
  damp(m, x.cols());
  const Matrix even = times_transposed(x.leftCols(even_rows), e.leftCols(even_rows)).transpose();
  const Matrix odd = times_transposed(x.rightCols(odd_rows), e.rightCols(odd_rows)).transpose();
  m.middleRows(terms, outputs) = even + odd;
  m.bottomRows(witnesses) = (even - odd).topRows(witnesses);
  if (!factor_and_solve(m) || !m.bottomRows(outputs + witnesses).allFinite()) return std::nullopt;

  const float all = m.middleRows(terms, witnesses).squaredNorm(), chance = m.bottomRows(witnesses).squaredNorm();
  m.middleRows(terms, outputs) *= chance < all ? 1 - chance / all : 0;
  return m;
}

// Turns the weights, which have a row for each term, into codes. Returns q - w, with a row for each output.
Matrix round_in_turn(const Matrix& problem, Matrix& weights) {
  constexpr int64_t panel = 128, strip = 64;
  constexpr float highest = highest_weight_code;
  const int64_t terms = weights.rows(), outputs = weights.cols();
  Matrix moves(outputs, terms);
  for (int64_t end = terms; end > 0; end -= panel) {
    const int64_t first = std::max<int64_t>(end - panel, 0), height = end - first, done = terms - end;
    Matrix wanted = problem.block(terms, first, outputs, height).transpose();
    if (done > 0) {
      const Matrix coupling = problem.block(end, first, done, height).transpose();
      wanted -= times_transposed(moves.rightCols(done), coupling).transpose();
    }
    tbb::parallel_for(int64_t{0}, outputs, strip, [&](int64_t left) {
      const int64_t width = std::min(strip, outputs - left);
      RowVector move(width);
      for (int64_t term = end - 1; term >= first; --term) {
        auto codes = weights.row(term).segment(left, width);
        move = -codes;
        codes += wanted.row(term - first).segment(left, width) / problem(term, term);
        codes = codes.array().min(highest).max(-highest).rint();
        move += codes;
        moves.col(term).segment(left, width) = move.transpose();
        for (int64_t i = first; i < term; ++i) wanted.row(i - first).segment(left, width) -= problem(term, i) * move;
      }
    });
  }
  return moves;
}

// The mean of what each output still lacks, where the activation function lets that through. Most positions of a sparse
// layer are cut off, and to correct their mean would shift the few that count.
RowVector gated_means(const Matrix& lacking, const MatrixView& gates) {
  constexpr float doubt = 16;  // as though so many more rows had lacked nothing
  RowVector sums = RowVector::Zero(lacking.cols()), counts = RowVector::Constant(lacking.cols(), doubt);
  for (int64_t row = 0; row < lacking.rows(); ++row) {
    sums += lacking.row(row).cwiseProduct(gates.row(row));
    counts += gates.row(row);
  }
  return sums.cwiseQuotient(counts);
}

class GroupRounder {
 public:
  GroupRounder(const Filters& filters, int64_t group, const Patches& patches)
      : filters_(filters), group_(group), first_(group * filters.outputs_in_group()), patches_(patches) {}

  void round(const Quantization& input, bool corrects_bias, std::span<int8_t> codes, IntegerWeights& result) const {
    const int64_t terms = filters_.terms(), outputs = filters_.outputs_in_group();
    const MatrixView patches = own_columns(patches_.codes, terms);
    const RowVector means = corrects_bias ? column_means(patches) : RowVector::Zero(terms);
    const std::vector<int64_t> order = by_ascending_variance(patches, means);
    const Matrix weights = exact_codes(input, result.scales);
    Matrix lacking = times_transposed(own_columns(patches_.errors, terms), weights);
    const RowVector mean_lack = corrects_bias ? column_means(lacking) : RowVector::Zero(outputs);
    const std::optional<Matrix> problem = factored_problem(
        centred_columns(patches, order, means), (lacking.rowwise() - mean_lack).transpose(), patches_.even_rows);
    if (!problem) return;

    Matrix rounded = centred_columns(weights, order, RowVector::Zero(terms));
    const Matrix ordered_moves = round_in_turn(*problem, rounded);
    Matrix moves(outputs, terms);
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t i = 0; i < terms; ++i) {
        codes[(first_ + output) * terms + order[i]] = static_cast<int8_t>(rounded(i, output));
        moves(output, order[i]) = ordered_moves(output, i);
      }
    }
    if (!corrects_bias) return;

    RowVector shifts = -times_transposed(means, moves);
    if (patches_.gates.empty()) {
      shifts += mean_lack;
    } else {
      lacking -= times_transposed(patches, moves);
      lacking.rowwise() -= shifts;
      shifts += gated_means(lacking, own_columns(patches_.gates, outputs));
    }
    for (int64_t i = 0; i < outputs; ++i) result.shifts[first_ + i] = shifts[i] * result.scales[first_ + i];
  }

 private:
  MatrixView own_columns(const std::vector<float>& rows, int64_t width) const {
    return Eigen::Map<const Matrix>(rows.data(), patches_.rows(), filters_.groups * width)
        .middleCols(group_ * width, width);
  }

  // The weights as they apply to the input's codes, in units of their scales.
  Matrix exact_codes(const Quantization& input, std::span<const float> scales) const {
    Matrix weights(filters_.outputs_in_group(), filters_.terms());
    for (int64_t output = 0; output < weights.rows(); ++output) {
      const float* own = &filters_.weights[(first_ + output) * weights.cols()];
      for (int64_t term = 0; term < weights.cols(); ++term) {
        const int64_t channel = input.is_per_tensor() ? 0 : group_ * filters_.channels + term % filters_.channels;
        weights(output, term) = own[term] * input.scales[channel] / scales[first_ + output];
      }
    }
    return weights;
  }

  const Filters& filters_;
  int64_t group_;
  int64_t first_;  // of its outputs
  const Patches& patches_;
};

}  // namespace

IntegerWeights compensate(const Node& layer, const Quantization& input, const Patches& patches, IntegerWeights nearest,
                          const QuantizationSettings& settings) {
  const Filters filters(layer);
  std::vector<int8_t> codes(nearest.codes.values<int8_t>().begin(), nearest.codes.values<int8_t>().end());
  tbb::parallel_for(int64_t{0}, filters.groups, [&](int64_t group) {
    GroupRounder(filters, group, patches).round(input, settings.bias_correction, codes, nearest);
  });
  nearest.codes = Array::of(nearest.codes.shape, std::move(codes));
  return nearest;
}

}  // namespace nopal
