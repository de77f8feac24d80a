// Finding the samples in a folder, by their contents and not their names. Only a .pb tensor has no mark but its name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace nopal {

enum class FileKind : uint8_t { picture, npy, npz, onnx_tensor, wav, unreadable_picture, other };

// Of a regular file. Throws if its name says that it is a sample, and it isn't one.
FileKind kind_of_file(const std::filesystem::path& path);

bool has_tensor_extension(const std::filesystem::path& path);

struct SampleFiles {
  FileKind kind = FileKind::other;
  std::vector<std::string> names;  // paths within the folder, sorted by bytes
  std::vector<std::string> warnings;
};

// Looks into subfolders too. Throws unless there are samples, all of one kind.
SampleFiles find_sample_files(const std::filesystem::path& folder);

}  // namespace nopal
