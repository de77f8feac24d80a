// The forms that the passes rely on. test/conformance checks the operators' values.
#include "lib/ir/text.h"
#include "test/formats/onnx/models.h"

namespace nopal::models {
namespace {

Graph over_sequence(const std::string& nodes) {
  return imported(model(input("x", {"n", "4"}) + node("Shape", {"x"}, {"shape"}) + integers("zero", {0}) +
                        integers("one", {1}) + node("Gather", {"shape", "zero"}, {"n"}) + nodes + output("y")),
                  {.dims = {{"n", 1, 8}}});
}

std::string concat(const Names& inputs, const std::string& result) {
  return node("Concat", inputs, {result}, attribute("axis", "i: 0"));
}

}  // namespace

TEST_CASE("a convolution is channels-last between transposes, and each operator is one node") {
  const Graph graph = imported(
      model(input("x", {"1", "2", "4"}) + floats("w", {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}) + floats("b", {2}, {1, 2}) +
            node("Conv", {"x", "w", "b"}, {"c"}, attribute("auto_pad", "s: 'SAME_UPPER'")) +
            node("BatchNormalization", {"c", "b", "b", "b", "b"}, {"d"}) + node("Relu", {"d"}, {"e"}) +
            node("HardSigmoid", {"e"}, {"f"}) + node("GlobalAveragePool", {"f"}, {"y"}) + output("y")));
  CHECK(nodes_of(graph) ==
        "%c.1 = transpose %x {perm: [0, 2, 1]}\n"
        "%c.3 = conv %c.1, %c.2 {pads: [0, 1]} | add %b\n"
        "%c = transpose %c.3 {perm: [0, 2, 1]}\n"
        "%d = affine %c, %d.1, %d.2\n"
        "%e = max %d, 0\n"
        "%f = affine %e, 0.2, 0.5 | clamp 0, 1\n"
        "%y = reduce %f {kind: mean, axes: [2]}\n");
}

TEST_CASE("Gemm is a matmul and a separate add, and shared weights are transposed once") {
  const Graph graph =
      imported(model(input("x", {"1", "2"}) + floats("w", {2, 2}, {1, 2, 3, 4}) + floats("b", {2}, {10, 20}) +
                     node("Gemm", {"x", "w", "b"}, {"a"}) + node("MatMul", {"a", "w"}, {"y"}) + output("y")));
  REQUIRE(graph.nodes().size() == 3);
  CHECK(&graph.nodes().front().input(1) == &graph.nodes().back().input(1));
  CHECK(result(graph, {1, 2}, {1, 0}) == Floats{77, 110});
}

TEST_CASE("each output of a node has its own name") {
  const Graph graph = imported(model(input("x", {"4"}) + node("Split", {"x"}, {"a", "b"}) + output("a") + output("b")));
  CHECK(nodes_of(graph) == "%a = slice %x [0, 2]\n%b = slice %x [2, 2]\n");
}

TEST_CASE("Softmax joins the trailing axes before opset 13") {
  const std::string graph =
      input("x", {"1", "2", "2"}) + node("Softmax", {"x"}, {"y"}, attribute("axis", "i: 1")) + output("y");
  CHECK(result(imported(model(graph, 12)), {1, 2, 2}, Floats(4)) == Floats(4, 0.25F));
  CHECK(result(imported(model(graph, 13)), {1, 2, 2}, Floats(4)) == Floats(4, 0.5F));
}

TEST_CASE("shape arithmetic on symbols leaves no node") {
  const std::string doubled = integers("rest", {-1}) + node("Cast", {"n"}, {"narrow"}, attribute("to", "i: 6")) +
                              node("Add", {"narrow", "narrow"}, {"sum"}) +
                              node("Cast", {"sum"}, {"wide"}, attribute("to", "i: 7")) +
                              concat({"wide", "rest"}, "target");
  CHECK(nodes_of(over_sequence(doubled + node("Reshape", {"x", "target"}, {"y"}))) == "%y = reshape %x [2*n, 2]\n");
  CHECK(nodes_of(over_sequence(node("ReduceProd", {"shape"}, {"count"}) + node("Reshape", {"x", "count"}, {"y"}))) ==
        "%y = reshape %x [4*n]\n");

  // As PyTorch writes expand(3, n, -1).
  const std::string expanded = integers("three", {3}) + integers("keep", {-1}) +
                               concat({"three", "n", "keep"}, "sizes") + node("Equal", {"sizes", "keep"}, {"kept"}) +
                               node("Where", {"kept", "one", "sizes"}, {"target"});
  CHECK(nodes_of(over_sequence(expanded + node("Expand", {"x", "target"}, {"y"}))) == "%y = broadcast %x [3, n, 4]\n");
}

TEST_CASE("slices by symbols and to the end") {
  const Graph graph = over_sequence(integers("end", {INT64_MAX}) + node("Slice", {"x", "one", "end", "zero"}, {"y"}));
  CHECK(to_string(graph.outputs()[0].value->type) == "f32[n - 1, 4]");
  CHECK(result(graph, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}) == Floats{5, 6, 7, 8});
  CHECK(result(graph, {1, 4}, {1, 2, 3, 4}).empty());
}

TEST_CASE("sizes that are equal only for some inputs are checked at run time") {
  const Graph graph =
      over_sequence(integers("end", {INT64_MAX}) + integers("two", {2}) +
                    node("Slice", {"x", "zero", "end", "zero", "two"}, {"even"}) +
                    node("Slice", {"x", "one", "end", "zero", "two"}, {"odd"}) + node("Add", {"even", "odd"}, {"y"}));
  CHECK(result(graph, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}) == Floats{6, 8, 10, 12});
  CHECK_THROWS_WITH(result(graph, {5, 4}, Floats(20)), ContainsSubstring("can't be broadcast"));
}

TEST_CASE("a size that is used as a number is computed at run time") {
  CHECK(result(over_sequence(node("Identity", {"shape"}, {"y"})), {3, 4}, Floats(12)) == Floats{3, 4});
  CHECK(result(over_sequence(node("Range", {"zero", "n", "one"}, {"y"})), {3, 4}, Floats(12)) == Floats{0, 1, 2});
}

}  // namespace nopal::models
