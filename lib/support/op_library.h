// Packages of custom operators in shared libraries.
#pragma once

#include <filesystem>

namespace nopal {

// Loads the library for good, which runs its code, and registers its package. Errors name the file.
void load_op_library(const std::filesystem::path& path);

}  // namespace nopal
