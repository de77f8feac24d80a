// A part of a file that is mapped afresh for each look, so that reading all of a vast file leaves none of it resident.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "lib/support/bytes.h"

namespace nopal {

using ChunkReader = std::function<void(std::span<const std::byte>)>;

struct FileRange {
  std::filesystem::path path;
  size_t offset = 0;
  size_t size = 0;
  std::shared_ptr<const void> owner;  // of a temporary file

  static FileRange whole(const std::filesystem::path& path);

  // A temporary file, which has no name and so can't be left behind, of the chunks that `fill` gives to its argument.
  static FileRange temporary(const std::function<void(const ChunkReader&)>& fill);

  Bytes map() const;
  void for_each_chunk(const ChunkReader& read) const;
};

}  // namespace nopal
