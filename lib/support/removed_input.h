// An input of the ONNX model that the graph no longer has. The importer reports it, because samples may still hold it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "lib/support/array.h"

namespace nopal {

struct RemovedInput {
  std::string name;
  size_t position = 0;         // among all of the model's inputs
  std::optional<Array> value;  // that --input-value pinned it to; none if --outputs left it unused
};

}  // namespace nopal
