// The types of the graph's inputs, from what the model declares and what the user gave.
#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "formats/onnx/import.h"
#include "formats/onnx/model.h"

namespace nopal::importer {

// An input of the graph, a constant from --input-value, or nothing if it is not needed.
using ResolvedInput = std::variant<Type, Array, std::monostate>;

// --dim knows a size that has no name as INPUT.AXIS.
std::set<std::string> dimension_names(const std::vector<OnnxValue>& inputs);

// What the user did not ask for in so many words goes in `notes`.
std::vector<ResolvedInput> resolve_inputs(const std::vector<OnnxValue>& inputs, const std::set<std::string>& unneeded,
                                          const ImportOptions& options, std::vector<std::string>& notes);

}  // namespace nopal::importer
