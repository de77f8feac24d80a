#include "formats/onnx/describe.h"
#include "test/formats/onnx/models.h"

namespace nopal::models {
namespace {

namespace fs = std::filesystem;

std::string adding(const std::string& weights, const std::string& rest = "") {
  return model(input("x", {"2"}) + weights + node("Add", {"x", "w"}, {"y"}) + output("y"), 18, rest);
}

std::string with_external(const std::string& location, const std::string& offset = "0",
                          const std::string& length = "8") {
  return adding(
      fmt::format("initializer {{ name: 'w' data_type: 1 dims: 2 data_location: EXTERNAL "
                  "external_data {{ key: 'location' value: '{}' }} external_data {{ key: 'offset' value: '{}' }} "
                  "external_data {{ key: 'length' value: '{}' }} }}",
                  location, offset, length));
}

std::string raw(const Floats& values) { return std::string(Bytes::own(values).text()); }

}  // namespace

TEST_CASE("a file that is no model is named for what it is") {
  CHECK_THAT(refusal(std::string()), ContainsSubstring("empty"));
  CHECK_THAT(refusal(std::string("version https://git-lfs.github.com/spec/v1\n")), ContainsSubstring("LFS"));
  CHECK_THAT(refusal(std::string("PK\x03\x04...")), ContainsSubstring("zip"));
  CHECK_THAT(refusal(std::string("\x89NOPAL\r\n")), ContainsSubstring("is a bundle"));
  CHECK_THAT(refusal(std::string("<!DOCTYPE html>")), ContainsSubstring("web page"));
  CHECK_THAT(refusal(DataFolder().path() / "absent.onnx"), ContainsSubstring("can't read"));
}

TEST_CASE("a model that is cut anywhere is refused") {
  const std::string whole = adding(floats("w", {2}, {1, 2}));
  for (size_t size = 1; size < whole.size(); ++size)
    CHECK_THAT(refusal(whole.substr(0, size)), ContainsSubstring("cut short"));
}

TEST_CASE("external weights are read at any offset, and count towards the size and the hash") {
  const DataFolder folder;
  const std::string bytes = with_external("data/w.bin", "3");
  const fs::path path = folder.write("model.onnx", bytes);
  ImportReport first, second;
  folder.write("data/w.bin", "abc" + raw({10, 20}));
  CHECK(result(import_onnx(path, {}, &first), {2}, {1, 2}) == Floats{11, 22});
  folder.write("data/w.bin", "abc" + raw({10, 30}));
  import_onnx(path, {}, &second);
  CHECK(first.model_bytes == std::ssize(bytes) + 11);
  CHECK(first.model_hash != second.model_hash);
}

TEST_CASE("external data must be there, whole, and with the model") {
  const DataFolder folder;
  const fs::path outside = folder.write("outside.bin", raw({1, 2}));
  folder.write("model/w.bin", raw({1, 2}));
  folder.write("model/pointer.bin", "version https://git-lfs.github.com/spec/v1\n");
  fs::create_symlink(outside, folder.path() / "model/link.bin");
  const auto cause = [&](const std::string& bytes) { return refusal(folder.write("model/model.onnx", bytes)); };
  for (const std::string& location : Names{"../outside.bin", "a/../../outside.bin", outside.string(), "link.bin"}) {
    CHECK_THAT(cause(with_external(location)), ContainsSubstring("outside the model's folder"));
  }
  CHECK_THAT(cause(with_external("absent.bin")), ContainsSubstring("absent.bin is missing"));
  CHECK_THAT(cause(with_external("pointer.bin")), ContainsSubstring("LFS"));
  CHECK_THAT(cause(with_external("w.bin", "4")), ContainsSubstring("has only 8"));
  CHECK_THAT(cause(with_external("w.bin", "18446744073709551615")), ContainsSubstring("has only 8"));
  CHECK_THAT(cause(with_external("w.bin", "-4")), ContainsSubstring("no count of bytes"));
  CHECK_THAT(cause(with_external("w.bin", "0", "4")), ContainsSubstring("needs 8"));
}

TEST_CASE("a model and its weights may both be links into a download cache") {
  const DataFolder folder;
  make_folder(folder.path() / "snapshot");
  fs::create_symlink(folder.write("blobs/1", with_external("w.bin")), folder.path() / "snapshot/model.onnx");
  fs::create_symlink(folder.write("blobs/2", raw({1, 2})), folder.path() / "snapshot/w.bin");
  CHECK(result(import_onnx(folder.path() / "snapshot/model.onnx"), {2}, {1, 1}) == Floats{2, 3});
}

TEST_CASE("tensors of other float types are widened, and malformed ones refused") {
  const auto weights = [](const std::string& fields) { return adding("initializer { name: 'w' " + fields + " }"); };
  CHECK(result(imported(weights("data_type: 10 dims: 2 int32_data: [15360, 49152]")), {2}, {0, 0}) == Floats{1, -2});
  CHECK(result(imported(weights("data_type: 16 dims: 2 int32_data: [16256, 49152]")), {2}, {0, 0}) == Floats{1, -2});
  CHECK(result(imported(weights("data_type: 11 dims: 2 double_data: [1, -2]")), {2}, {0, 0}) == Floats{1, -2});
  CHECK_THAT(refusal(weights("data_type: 1 dims: 2 raw_data: 'abc'")), ContainsSubstring("tensor 'w': it has 3 bytes"));
  CHECK_THAT(refusal(weights("data_type: 1 dims: -2")), ContainsSubstring("negative"));
  CHECK_THAT(refusal(weights("data_type: 1 dims: [4294967296, 4294967296]")), ContainsSubstring("2^40"));
  CHECK_THAT(refusal(weights("data_type: 17 dims: 2 raw_data: 'ab'")), ContainsSubstring("float8"));
  CHECK_THAT(refusal(weights("data_type: 22 dims: 2 raw_data: 'a'")), ContainsSubstring("4-bit"));
}

TEST_CASE("the model's metadata is kept") {
  const Graph graph = imported(adding(floats("w", {}, {1}), "metadata_props { key: 'labels' value: 'a,b' }"));
  CHECK(graph.metadata == Properties{{"labels", "a,b"}});
}

TEST_CASE("a model that can't be converted can still be described") {
  const std::string graph = input("x", {"batch", "3", "?"}) + floats("w", {3}, {1, 2, 3}) + node("Relu", {"x"}, {"a"}) +
                            node("Relu", {"a"}, {"b"}) + node("Twiddle", {"b", "w"}, {"y"}, "domain: 'com.example'") +
                            output("y");
  const DataFolder folder;
  const OnnxDescription description =
      describe_onnx(folder.write("a.onnx", model(graph, 13, "producer_name: 'p' producer_version: '2'")));
  CHECK(description.producer == "p 2");
  CHECK(description.opsets.at("ai.onnx") == 13);
  CHECK(description.inputs.at(0).type == "float32");
  CHECK(description.inputs.at(0).shape == std::vector<OnnxPort::Size>{"batch", 3, "?"});
  CHECK(description.operator_counts.at("Relu") == 2);
  CHECK(description.unsupported_operators == Names{"com.example::Twiddle"});
  CHECK(description.parameters == 3);
  CHECK(describe_onnx(folder.write("b.onnx", with_external("absent.bin"))).parameters == 2);
}

}  // namespace nopal::models
