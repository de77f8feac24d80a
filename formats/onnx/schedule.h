// Which of a graph's nodes its outputs need, and in what order.
#pragma once

#include <string_view>
#include <unordered_set>
#include <vector>

#include "formats/onnx/model.h"

namespace nopal::importer {

struct Schedule {
  std::vector<const OnnxNode*> nodes;  // in the file's order, if that is a valid one
  std::unordered_set<std::string_view> used;
};

// Throws on a cycle, and on a tensor that is defined twice.
Schedule schedule(const OnnxGraph& graph);

}  // namespace nopal::importer
