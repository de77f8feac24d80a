// --outputs: gives the graph other outputs. What those don't need is then never scheduled, so it may be anything.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/onnx/model.h"

namespace nopal::importer {

// Each of `wanted` is a tensor's name, or else names between commas. Returns the inputs that are no longer needed.
std::set<std::string> cut_graph(OnnxGraph& graph, const std::vector<std::string>& wanted);

}  // namespace nopal::importer
