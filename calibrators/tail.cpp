#include "calibrators/tail.h"

#include <algorithm>
#include <cstdint>

namespace nopal {

void Tail::extend_to(float magnitude) {
  if (magnitude <= extreme_) return;
  const int slide = std::min(bin_of(magnitude) - bin_of(extreme_), bins);
  std::ranges::rotate(counts_, counts_.end() - slide);
  std::fill_n(counts_.begin(), slide, 0);
  extreme_ = magnitude;
}

void Tail::merge(const Tail& other) {
  extend_to(other.extreme_);
  const int offset = bin_of(extreme_) - bin_of(other.extreme_);
  for (int i = offset; i < bins; ++i) counts_[i] += other.counts_[i - offset];
}

double Tail::clipping_error(double limit) const {
  double sum = 0;
  double end = extreme_;
  for (int i = 0; i < bins && end > limit; ++i) {
    const double start = start_of(bin_of(extreme_) - i);
    // The magnitudes are taken to be spread evenly over the bin.
    const double most = end - limit, least = std::max(start - limit, 0.0);
    const double share = start < limit ? most / (end - start) : 1;
    sum += static_cast<double>(counts_[i]) * share * (most * most + most * least + least * least) / 3;
    end = start;
  }
  const double worst = std::max(extreme_ - limit, 0.0);
  return std::max(sum, worst * worst);
}

}  // namespace nopal
