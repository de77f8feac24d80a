// ONNX's element types, and its tensors' data, inline or in files beside the model.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/onnx/model.h"
#include "lib/support/array.h"

namespace nopal::importer {

// Not one of ONNX's numbers: marks a sparse initializer, so that it is refused only where it is used.
inline constexpr int sparse_data_type = -1;

std::string data_type_name(int64_t data_type);
std::optional<ElementType> stored_element(int64_t data_type);

// What the graph computes that type in: f32 for every float type. Throws Unsupported if there is nothing.
ElementType computed_element(int64_t data_type);

// Throws unless the sizes are within the limits on rank and on elements.
Shape checked_shape(std::span<const Dim> sizes);

bool is_git_lfs_pointer(std::string_view bytes);
Error git_lfs_error();

// The files of external data, each mapped once.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::filesystem::path model) : model_(std::move(model)) {}

  // Throws unless the location names a file in the model's folder or below it.
  const Bytes& open(const std::string& location);
  const std::map<std::filesystem::path, Bytes>& opened() const { return files_; }

 private:
  std::filesystem::path model_;
  std::map<std::filesystem::path, Bytes> files_;
};

bool is_four_bit(int64_t data_type);

// In its computed_element(), or in bytes if it is_four_bit().
// Shares the model's bytes unless they are misaligned or must be widened.
Array load_tensor(const OnnxTensor& tensor, ExternalFiles& files);

}  // namespace nopal::importer
