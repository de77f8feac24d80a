// The true class of each item of a dataset, from a file or from the folders that the items lie in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/data/dataset.h"

namespace nopal {

struct Labels {
  std::string source;            // the file or folder
  std::vector<int64_t> classes;  // one for each item
};

// Lines of `FILE CLASS`, one class a line in the items' order (not for a folder), or a .npy of classes.
// Throws if an item has no class, or two.
Labels read_labels(const std::filesystem::path& file, const Dataset& dataset);

// For a dataset whose every item lies in a subfolder. Folders that are all numbers are those classes. Otherwise a
// class is its folder's place in sorted order, which means something only if there is a folder for every class.
std::optional<Labels> labels_from_folders(const Dataset& dataset, int64_t class_count);

// Throws if a class is not below `class_count`.
void expect_classes_below(const Labels& labels, const Dataset& dataset, int64_t class_count);

}  // namespace nopal
