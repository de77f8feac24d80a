// The few lines that `nopal convert` ends with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calibrators/executable.h"
#include "formats/onnx/import.h"
#include "formats/report/comparison.h"
#include "passes/precision/narrow_weights.h"
#include "passes/quantize_scope.h"

namespace nopal {

struct ConvertSummary {
  std::string input;
  std::string output;
  int64_t model_bytes = 0;
  std::map<std::string, int> fusions;
  std::vector<StatePair> states;
  BuiltBundle bundle;

  NarrowedLayers kept;  // that the model had quantized itself

  struct Narrowed {
    std::string weights;  // their type
    NarrowedLayers layers;
  };
  std::optional<Narrowed> narrowed;  // without samples

  struct Quantized {
    size_t integer_layers = 0;
    std::vector<FloatLayer> float_layers;
    size_t calibration_samples = 0;
    Comparison comparison;  // on some of those
  };
  std::optional<Quantized> quantized;
};

void print_summary(const ConvertSummary& summary);

}  // namespace nopal
