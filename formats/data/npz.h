// NumPy's .npz format: a zip archive, with or without zip64, of stored or deflated .npy files.
// Errors don't name the archive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "formats/data/file_range.h"
#include "formats/data/input_spec.h"
#include "lib/support/removed_input.h"

namespace nopal {

inline constexpr uint64_t most_npz_sample_bytes = uint64_t{1} << 30;
inline constexpr uint64_t most_inflated_stack_bytes = uint64_t{64} << 30;

struct NpzEntry {
  std::string key;
  FileRange stored;
  bool deflated = false;
  uint64_t size = 0;  // of the .npy file
  uint32_t crc = 0;
};

// One for each input, by its name, or by position where np.savez() was given no names. Other arrays are ignored, but
// one for a pinned input must hold its value.
std::vector<NpzEntry> find_npz_entries(const std::filesystem::path& path, std::span<const InputSpec> inputs,
                                       std::span<const RemovedInput> removed);

// The .npy file, in memory.
Bytes extract(const NpzEntry& entry);

// The .npy file, on disk: in place, or else inflated into a temporary file.
FileRange extract_to_disk(const NpzEntry& entry);

}  // namespace nopal
