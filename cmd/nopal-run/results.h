// The output folder: DIR/Result_N/NAME.raw. Results wait in a hidden folder until every sample has run, so a run that
// fails leaves the previous results as they were.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lib/support/array.h"

namespace nopal {

class ResultFolder {
 public:
  ResultFolder(std::filesystem::path folder, std::span<const std::string> output_names);
  ResultFolder(const ResultFolder&) = delete;
  ResultFolder& operator=(const ResultFolder&) = delete;
  ~ResultFolder();

  // The next sample's outputs, which are written as float32.
  void add(std::span<const Array> outputs);

  // Moves every result to its place.
  void commit() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path waiting_;
  bool is_new_ = false;
  std::vector<std::string> file_names_;
  size_t samples_ = 0;
};

}  // namespace nopal
