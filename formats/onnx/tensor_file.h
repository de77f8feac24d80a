// A tensor in a file of its own, as in ONNX's test data: a TensorProto, usually named *.pb. Errors name the file.
#pragma once

#include <filesystem>
#include <string>

#include "lib/support/array.h"

namespace nopal {

// Every float type becomes f32.
Array read_onnx_tensor(const std::filesystem::path& path);

// Often empty. The tensor may be of any type.
std::string read_onnx_tensor_name(const std::filesystem::path& path);

}  // namespace nopal
