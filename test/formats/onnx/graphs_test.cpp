#include "test/formats/onnx/models.h"

namespace nopal::models {
namespace {

std::string from_x_to_y(const std::string& nodes, int opset = 18, const std::string& rest = "") {
  return model(input("x", {"2"}) + nodes + output("y"), opset, rest);
}

std::string local_function(const std::string& name, const std::string& nodes) {
  return "functions { name: '" + name + "' domain: 'local' input: 'in' output: 'out' " + nodes + " }";
}

std::string call(const std::string& name, const std::string& from, const std::string& to,
                 const std::string& rest = "") {
  return node(name, {from}, {to}, "domain: 'local' " + rest);
}

std::string branch(const std::string& name, const std::string& type) {
  return attribute(name, "g { " + node(type, {"late"}, {"inner"}) + output("inner") + " }");
}

}  // namespace

TEST_CASE("nodes are sorted, and those that nothing needs are passed over") {
  const std::string nodes = node("Relu", {"a"}, {"y"}) + node("Twiddle", {"a"}, {"unused"}) + node("Neg", {"x"}, {"a"});
  CHECK(result(imported(from_x_to_y(nodes)), {2}, {1, -2}) == Floats{0, 2});
}

TEST_CASE("a long chain in reverse order needs no deep stack") {
  constexpr int length = 30000;
  std::string nodes = node("Identity", {std::to_string(length)}, {"y"});
  for (int i = length; i > 0; --i)
    nodes += node("Identity", {i == 1 ? "x" : std::to_string(i - 1)}, {std::to_string(i)});
  CHECK(result(imported(from_x_to_y(nodes)), {2}, {1, 2}) == Floats{1, 2});
}

TEST_CASE("invalid graphs") {
  CHECK_THAT(refusal(from_x_to_y(node("Add", {"x", "y"}, {"a"}) + node("Relu", {"a"}, {"y"}))),
             ContainsSubstring("cycle"));
  CHECK_THAT(refusal(from_x_to_y(node("Relu", {"x"}, {"y"}) + node("Neg", {"x"}, {"y"}))),
             ContainsSubstring("'y' is defined twice"));
  CHECK_THAT(refusal(from_x_to_y(node("Relu", {"z"}, {"y"}))),
             ContainsSubstring("'z' is used, but nothing defines it"));
  CHECK_THAT(refusal(from_x_to_y(node("Add", {"x"}, {"y"}))), ContainsSubstring("input 1 is missing"));
  CHECK_THAT(refusal(from_x_to_y(node("Softmax", {"x"}, {"y"}, attribute("axis", "f: 1")))),
             ContainsSubstring("wrong type"));
  CHECK_THAT(refusal(model(input("x", {"2"}))), ContainsSubstring("no outputs"));

  const std::string mismatch =
      refusal(from_x_to_y(floats("w", {3}, {1, 2, 3}) + node("Add", {"x", "w"}, {"y"}, "name: 'sum'")));
  CHECK_THAT(mismatch, ContainsSubstring("node 'sum' (Add)"));
  CHECK_THAT(mismatch, ContainsSubstring("invalid"));
}

TEST_CASE("one run lists all that is unsupported") {
  const std::string message =
      refusal(from_x_to_y(node("Frobnicate", {"x"}, {"a"}, "name: 'first'") + node("Relu", {"a"}, {"b"}) +
                          node("Twiddle", {"b"}, {"c"}) + node("Relu", {"x"}, {"d"}, attribute("leak", "f: 1")) +
                          node("Gelu", {"x"}, {"e"}, attribute("approximate", "s: 'cubic'")) +
                          node("Cast", {"x"}, {"sizes"}, attribute("to", "i: 7")) +
                          node("Unsqueeze", {"x", "sizes"}, {"f"}) + node("Sum", {"c", "d", "e", "f"}, {"y"})));
  for (const char* part :
       {"Frobnicate", "node 'first'", "Twiddle", "attribute 'leak'", "'cubic'", "'sizes' is computed at run time"}) {
    CHECK_THAT(message, ContainsSubstring(part));
  }
  CHECK_THAT(message, !ContainsSubstring("invalid"));
}

TEST_CASE("a function is inlined with each call's attributes") {
  const std::string leaky =
      local_function("Leaky", node("LeakyRelu", {"in"}, {"out"}, attribute("alpha", "ref_attr_name: 'slope'")));
  const Graph graph = imported(from_x_to_y(
      call("Leaky", "x", "a", attribute("slope", "f: 2")) + call("Leaky", "a", "y", attribute("slope", "f: 3")), 18,
      leaky));
  CHECK(nodes_of(graph) == "%a = leaky_relu %x, 2\n%y = leaky_relu %a, 3\n");
}

TEST_CASE("a function that calls itself is refused") {
  CHECK_THAT(refusal(from_x_to_y(call("Again", "x", "y"), 18, local_function("Again", call("Again", "in", "out")))),
             ContainsSubstring("nest more than"));
}

TEST_CASE("an If whose condition is known becomes its branch") {
  const std::string choice =
      node("If", {"condition"}, {"y"}, branch("then_branch", "Neg") + branch("else_branch", "Twiddle")) +
      node("Relu", {"x"}, {"late"});
  const std::string known =
      integers("two", {2}) + node("Shape", {"x"}, {"shape"}) + node("Equal", {"shape", "two"}, {"condition"});
  CHECK(result(imported(from_x_to_y(known + choice)), {2}, {1, -1}) == Floats{-1, 0});
  CHECK_THAT(refusal(from_x_to_y(input("condition", {}, 9) + choice)), ContainsSubstring("Twiddle: the operator"));
}

}  // namespace nopal::models
