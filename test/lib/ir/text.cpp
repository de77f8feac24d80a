#include "lib/ir/text.h"

#include "lib/ir/verify.h"
#include "test/support/catch.h"

namespace nopal {

TEST_CASE("a graph prints as it was parsed") {
  const std::string text = R"(dim batch 1..8
dim "picture height" 8..64
input %"in:0": u8[batch, "picture height", 8, 2] quantized(3, [0.5, 0.25], [3, 128]) at(64, 4)
const %w: i8[3, 3, 3, 2] packed(16, 4, 1, 1)
const %zeros: u8[2] = [3, 128]
const %bias: f32[3] = [0.1, -1, 1e-07]
%y: u8[batch, ("picture height" + 1)/2 - 1, 3, 3] = conv %"in:0", %w, %zeros {stride: [2, 2]} | add %bias | clamp -inf, 6 @gemm_i8.avx2
%m: f32[batch, 1, 1, 3] = reduce %y {kind: mean, axes: [1, 2]}
%r: f32[3*batch] = reshape %m [3*batch]
%"a \"b\"\x0a": f32[3*batch] = mul %r, %r | sigmoid
output %"a \"b\"\x0a"
output %m as %mean
)";
  const Graph graph = parse_graph(text);
  verify(graph);
  CHECK(graph.outputs()[0].name == "a \"b\"\n");
  CHECK(to_string(graph) == text);
  CHECK(to_string(graph.clone()) == text);
}

TEST_CASE("values that share a name are told apart") {
  Graph graph = parse_graph("input %x: f32[2]\n%a = abs %x\n%b = exp %a  # a comment\noutput %b");
  graph.nodes().front().output().name = "b";
  CHECK(to_string(graph, {.nodes_only = true}) == "%b.1 = abs %x\n%b = exp %b.1\n");
}

TEST_CASE("a parse error gives the line and the cause") {
  const auto parse = [](const std::string& line) { return parse_graph("input %x: f32[2, 3]\n" + line); };
  CHECK_THROWS_WITH(parse("%y = abs %z"), "line 2: 'z' is not defined");
  CHECK_THROWS_WITH(parse("%x = abs %x"), "line 2: %x is defined twice");
  CHECK_THROWS_WITH(parse("%y: f32[3] = abs %x"), "line 2: %y is f32[2, 3], not f32[3]");
  CHECK_THROWS_WITH(parse("%y = add %x"), "line 2: add takes 1 operands, not 0");
  CHECK_THROWS_WITH(parse("%y = sofmax %x"), ContainsSubstring("no primitive or function 'sofmax'"));
  CHECK_THROWS_WITH(parse("%y = softmax %x {lug: true}"), ContainsSubstring("lug"));
  CHECK_THROWS_WITH(parse("%y = reshape %x [7]"), ContainsSubstring("another number of elements"));
  CHECK_THROWS_WITH(parse("%\"y = abs %x"), ContainsSubstring("ends too soon"));
}

}  // namespace nopal
