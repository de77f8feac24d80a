// An input of the ONNX model that samples need not give. The importer reports it, because they may still hold it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "lib/support/array.h"

namespace nopal {

struct RemovedInput {
  std::string name;
  size_t position = 0;         // among all of the model's inputs
  std::optional<Array> value;  // that --input-value pinned it to; none if it is state, or --outputs left it unused
};

}  // namespace nopal
