// Runs the float model and a bundle over the same samples, and measures how they differ. The samples are streamed in
// parallel, and the figures don't depend on the number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "formats/bundle/bundle.h"
#include "formats/data/dataset.h"
#include "formats/data/labels.h"
#include "formats/report/comparison.h"
#include "lib/ir/graph.h"

namespace nopal {

// An output that holds one row of class scores for each item of a batch.
struct ClassScores {
  size_t output = 0;
  int64_t class_count = 0;
};

// The first float output that has, apart from its batch axis, just one axis longer than 1.
std::optional<ClassScores> find_class_scores(const Graph& model);

// Throws unless the two have the same inputs and outputs.
void expect_same_ports(const Graph& model, const Bundle& bundle);

struct CompareOptions {
  size_t most_samples = SIZE_MAX;  // spread evenly over the data
  bool layers = false;             // also every inner tensor that has the same name and shape in both
  std::optional<Labels> labels;
};

// `model` is the optimized float graph, before kernels are selected.
// Throws if their inputs or outputs differ. It works in the caller's oneTBB arena, and shows a progress bar.
Comparison compare(const Graph& model, const Bundle& bundle, const Dataset& data, const CompareOptions& options = {});

}  // namespace nopal
