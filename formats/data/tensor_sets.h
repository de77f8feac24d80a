// ONNX's test data: a folder for each sample, such as test_data_set_0, which holds input_0.pb, input_1.pb and so on.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "formats/data/data_source.h"
#include "formats/data/sample_files.h"

namespace nopal {

// Takes any output_K.pb out of the names. Null if those that remain are a sample each.
std::unique_ptr<DataSource> open_tensor_sets(const std::filesystem::path& folder, SampleFiles& files,
                                             std::span<const InputSpec> inputs, std::span<const RemovedInput> removed);

}  // namespace nopal
