// How a bundle differs from its float model on some data: the figures, as calibrators/compare.h measures them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nopal {

// SQNR is held within plus and minus this, so that it is always a number. Identical tensors get the maximum.
inline constexpr double sqnr_limit_db = 200;

// A tensor of the bundle against the float model's, pooled over the samples.
struct TensorDifference {
  std::string name;
  std::string element;  // the type that the bundle stores it in
  double sqnr_db = 0;
  double max_error = 0;
  int64_t not_finite = 0;    // elements that are NaN on either side, or infinite on only one
  int64_t other_shapes = 0;  // samples in which the data gave it another shape; what one side lacks counts as zeros

  bool identical() const { return max_error == 0 && not_finite == 0 && other_shapes == 0; }
};

// `hits` out of `total`.
struct Share {
  int64_t hits = 0;
  int64_t total = 0;

  Share& operator+=(const Share& other) {
    hits += other.hits;
    total += other.total;
    return *this;
  }
  double percent() const { return total == 0 ? 0 : 100.0 * static_cast<double>(hits) / static_cast<double>(total); }
};

struct Accuracy {
  Share top1;
  Share top5;

  Accuracy& operator+=(const Accuracy& other) {
    top1 += other.top1;
    top5 += other.top5;
    return *this;
  }
};

// The chunks at some positions in their recordings, counted from 0.
struct DriftRow {
  size_t first = 0;
  size_t last = 0;
  int64_t samples = 0;
  std::vector<TensorDifference> outputs;
  std::vector<TensorDifference> state;
};

struct Comparison {
  int64_t samples = 0;
  std::string plan;                      // the one that the bundle ran on
  std::string plan_reason;               // why it was no better one, if the bundle fell back
  std::vector<std::string> mask_inputs;  // the positions that they hide are in no figure
  std::vector<TensorDifference> outputs;
  std::vector<TensorDifference> layers;  // in the order in which they run

  // Where an output holds class scores:
  std::string scores;  // its name
  int64_t class_count = 0;
  std::optional<Share> agreement;  // on the top class
  std::optional<Accuracy> float_accuracy;
  std::optional<Accuracy> bundle_accuracy;

  // Where the model has state:
  std::vector<TensorDifference> state;  // by the names of its outputs
  std::vector<DriftRow> drift;          // the first row has one sample for each recording
};

}  // namespace nopal
