// The types of the graph's inputs, from what the model declares and what the user gave.
#pragma once

#include <string>
#include <vector>

#include "formats/onnx/import.h"
#include "formats/onnx/model.h"

namespace nopal::importer {

// --dim knows a size that has no name as INPUT.AXIS. Sizes that get a default are listed in `notes`.
std::vector<Type> input_types(const std::vector<OnnxValue>& inputs, const ImportOptions& options,
                              std::vector<std::string>& notes);

}  // namespace nopal::importer
