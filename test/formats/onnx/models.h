// Small ONNX models, pieced together in Protobuf's text format.
#pragma once

#include <string>
#include <vector>

#include "formats/onnx/import.h"
#include "test/formats/data/fixtures.h"
#include "test/support/catch.h"

namespace nopal::models {

using Names = std::vector<std::string>;
using Floats = std::vector<float>;

// Pieces of a graph. A size that is not a number is a symbol.
std::string input(const std::string& name, const Names& sizes, int data_type = 1);
std::string output(const std::string& name);
std::string node(const std::string& type, const Names& inputs, const Names& outputs, const std::string& rest = "");
std::string floats(const std::string& name, const std::vector<int64_t>& shape, const Floats& values);
std::string integers(const std::string& name, const std::vector<int64_t>& values);

// Pieces of a node.
std::string attribute(const std::string& name, const std::string& value);

// The bytes of a model with that graph, and any other fields.
std::string model(const std::string& graph, int opset = 18, const std::string& rest = "");

Graph imported(const std::string& bytes, const ImportOptions& options = {}, ImportReport* report = nullptr);
std::string nodes_of(const Graph& graph);

// The first output for that one input.
Floats result(const Graph& graph, const std::vector<int64_t>& shape, const Floats& values);

// The message and the advice of the error that importing must throw.
std::string refusal(const std::filesystem::path& path, const ImportOptions& options = {});
std::string refusal(const std::string& bytes, const ImportOptions& options = {});

}  // namespace nopal::models
