// GGUF's block formats for quantized weights.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace nopal::importer {

// The format is as ONNX names it: "gguf:q4_0". Those that need a codebook of vectors are unsupported.
std::vector<float> decode_gguf(std::string_view format, std::span<const uint8_t> bytes);

}  // namespace nopal::importer
