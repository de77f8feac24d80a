// A folder of recordings for a model with state, each a .npy or .npz file that stacks its chunks.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "formats/data/data_source.h"
#include "formats/data/sample_files.h"

namespace nopal {

using StackOpener = std::function<std::unique_ptr<DataSource>(const std::filesystem::path&)>;

std::unique_ptr<DataSource> open_stack_folder(const std::filesystem::path& folder, const SampleFiles& files,
                                              StackOpener open);

}  // namespace nopal
