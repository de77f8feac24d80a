// --outputs: gives the graph other outputs. What those don't need is then never scheduled, so it may be anything.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/onnx/model.h"

namespace nopal::importer {

// Each of `wanted` is a tensor's name, or else names between commas.
void cut_graph(OnnxGraph& graph, const std::vector<std::string>& wanted);

// Those that no output needs. The last `state_count` are needed anyway.
std::set<std::string> unneeded_inputs(const OnnxGraph& graph, size_t state_count);

}  // namespace nopal::importer
