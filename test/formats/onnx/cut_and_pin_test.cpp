#include "test/formats/onnx/models.h"

namespace nopal::models {
namespace {

std::string model_with_a_strange_end() {
  return model(input("words", {"?", "?"}, 8) + input("x", {"2"}) + node("Relu", {"x"}, {"a,b"}) +
               node("Neg", {"a,b"}, {"negated"}, "name: 'Neg_1'") + node("Strange", {"negated", "words"}, {"y"}) +
               output("y"));
}

std::string model_with_a_gain(const Names& sizes, int data_type = 1) {
  return model(input("gain", sizes, data_type) + input("x", {"2"}) +
               node("Cast", {"gain"}, {"real"}, "attribute {name: 'to' i: 1}") + node("Mul", {"x", "real"}, {"y"}) +
               output("y"));
}

ImportOptions pinning(const char* text) { return {.input_values = {parse_input_value(text)}}; }

}  // namespace

TEST_CASE("a cut leaves out the nodes and inputs that it doesn't need, whatever they are") {
  ImportReport report;
  const Graph graph = imported(model_with_a_strange_end(), {.outputs = {"negated, x", "a,b"}}, &report);
  Names outputs;
  for (const Output& port : graph.outputs()) outputs.push_back(port.name);
  CHECK(outputs == Names{"negated", "x", "a,b"});
  CHECK(result(graph, {2}, {-1, 3}) == Floats{0, -3});
  REQUIRE(report.removed_inputs.size() == 1);
  CHECK(report.removed_inputs[0].name == "words");
  CHECK_FALSE(report.removed_inputs[0].value);
}

TEST_CASE("a cut at what is not a tensor is refused") {
  const auto cutting = [](const char* text) { return refusal(model_with_a_strange_end(), {.outputs = {text}}); };
  CHECK_THAT(cutting("negted"), ContainsSubstring("did you mean 'negated'"));
  CHECK_THAT(cutting("Neg_1"), ContainsSubstring("is a node") && ContainsSubstring("'negated'"));
  CHECK_THAT(cutting("x,x"), ContainsSubstring("twice"));
  CHECK_THAT(cutting("x,"), ContainsSubstring("empty"));
}

TEST_CASE("a pinned input is a constant of its type and shape") {
  const auto gained = [](const std::string& bytes, const char* text) {
    return result(imported(bytes, pinning(text)), {2}, {1, 10});
  };
  CHECK(gained(model_with_a_gain({"2"}), "gain=0.5") == Floats{0.5, 5});
  CHECK(gained(model_with_a_gain({"n"}), "gain=[2, -3]") == Floats{2, -30});
  CHECK(gained(model_with_a_gain({"1"}, 7), "gain=1.6e1") == Floats{16, 160});
  CHECK(gained(model_with_a_gain({"1"}, 9), "gain=true") == Floats{1, 10});
}

TEST_CASE("a value that the input can't hold is refused") {
  const std::string bytes = model_with_a_gain({"2"}, 2);
  for (const char* text : {"gain=256", "gain=-1", "gain=0.5", "gain=nan"}) {
    CHECK_THAT(refusal(bytes, pinning(text)), ContainsSubstring("is not a value of u8"));
  }
  CHECK_THAT(refusal(model_with_a_gain({"2"}), pinning("gain=1e99")), ContainsSubstring("finite"));
  CHECK_THAT(refusal(bytes, pinning("gain=16k")), ContainsSubstring("'16k' is not a number"));
  CHECK_THAT(refusal(bytes, pinning("gain=1,2,3")), ContainsSubstring("3 numbers"));
  CHECK_THAT(refusal(bytes, pinning("gian=1")), ContainsSubstring("did you mean 'gain'"));
  CHECK_THAT(refusal(model_with_a_gain({"n"}), {.dims = {{"n", 1, 2}}, .input_values = {{"gain", {"1"}}}}),
             ContainsSubstring("vary"));
  CHECK_THROWS_WITH(parse_input_value("16000"), ContainsSubstring("'='"));
}

}  // namespace nopal::models
