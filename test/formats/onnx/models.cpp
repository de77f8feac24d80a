#include "test/formats/onnx/models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include "lib/ir/interpret.h"
#include "lib/ir/text.h"
#include "lib/ir/verify.h"

namespace nopal::models {
namespace {

std::string repeated(const char* field, const Names& names) {
  std::string text;
  for (const std::string& name : names) text += fmt::format("{}: '{}' ", field, name);
  return text;
}

}  // namespace

std::string input(const std::string& name, const Names& sizes, int data_type) {
  std::string dims;
  for (const std::string& size : sizes) {
    const bool is_number = size.find_first_not_of("-0123456789") == std::string::npos;
    dims += is_number ? fmt::format("dim {{ dim_value: {} }} ", size) : fmt::format("dim {{ dim_param: '{}' }} ", size);
  }
  return fmt::format("input {{ name: '{}' type {{ tensor_type {{ elem_type: {} shape {{ {} }} }} }} }} ", name,
                     data_type, dims);
}

std::string output(const std::string& name) { return fmt::format("output {{ name: '{}' }} ", name); }

std::string node(const std::string& type, const Names& inputs, const Names& outputs, const std::string& rest) {
  return fmt::format("node {{ op_type: '{}' {} {} {} }} ", type, repeated("input", inputs), repeated("output", outputs),
                     rest);
}

std::string floats(const std::string& name, const std::vector<int64_t>& shape, const Floats& values) {
  return fmt::format("initializer {{ name: '{}' data_type: 1 dims: {} float_data: {} }} ", name, shape, values);
}

std::string integers(const std::string& name, const std::vector<int64_t>& values) {
  return fmt::format("initializer {{ name: '{}' data_type: 7 dims: {} int64_data: {} }} ", name, values.size(), values);
}

std::string attribute(const std::string& name, const std::string& value) {
  return fmt::format("attribute {{ name: '{}' {} }} ", name, value);
}

std::string model(const std::string& graph, int opset, const std::string& rest) {
  onnx::ModelProto proto;
  const std::string text =
      fmt::format("ir_version: 8 opset_import {{ version: {} }} graph {{ {} }} {}", opset, graph, rest);
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &proto));
  return proto.SerializeAsString();
}

Graph imported(const std::string& bytes, const ImportOptions& options, ImportReport* report) {
  Graph graph = import_onnx(DataFolder().write("model.onnx", bytes), options, report);
  verify(graph);
  return graph;
}

std::string nodes_of(const Graph& graph) { return to_string(graph, {.nodes_only = true}); }

Floats result(const Graph& graph, const std::vector<int64_t>& shape, const Floats& values) {
  const Array y = cast(interpret(graph, std::array{Array::of(shape, values)})[0], ElementType::f32);
  return {y.values<float>().begin(), y.values<float>().end()};
}

std::string refusal(const std::filesystem::path& path, const ImportOptions& options) {
  try {
    import_onnx(path, options);
  } catch (const Error& error) {
    CHECK_THAT(error.what(), ContainsSubstring(path.string()));
    CHECK(!error.advice().empty());
    return fmt::format("{}\n{}", error.what(), error.advice());
  }
  FAIL("the model was imported");
  return {};
}

std::string refusal(const std::string& bytes, const ImportOptions& options) {
  return refusal(DataFolder().write("model.onnx", bytes), options);
}

}  // namespace nopal::models
