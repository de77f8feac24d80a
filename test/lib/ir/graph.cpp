#include "lib/ir/builder.h"
#include "lib/ir/text.h"
#include "lib/ir/verify.h"
#include "test/support/catch.h"

namespace nopal {
namespace {

Graph chain() { return parse_graph("input %x: f32[2]\n%a = abs %x\n%b = mul %a, %a\n%c = add %b, 1\noutput %c"); }

std::string verified_nodes(const Graph& graph) {
  verify(graph);
  return to_string(graph, {.nodes_only = true});
}

}  // namespace

TEST_CASE("an edit erases what it leaves unused, and nothing else") {
  Graph graph = chain();
  Node& last = graph.nodes().back();
  SECTION("replace") {
    graph.replace(last.output(), graph.nodes().front().output());
    CHECK(verified_nodes(graph) == "%a = abs %x\n");
    CHECK(graph.nodes().front().output().is_graph_output());
  }
  SECTION("set_input") {
    graph.set_input(last, 0, *graph.inputs()[0]);
    CHECK(verified_nodes(graph) == "%c = add %x, 1\n");
  }
  SECTION("a refused update changes nothing") {
    Value& wide = graph.add_constant("wide", Array::of<float>({2, 1}, {1, 2}));
    CHECK_THROWS_WITH(graph.set_input(last, 1, wide), ContainsSubstring("would change the shape of 'c'"));
    CHECK(verified_nodes(graph) == verified_nodes(chain()));
  }
}

TEST_CASE("nodes keep their order through any number of insertions at one place") {
  Graph graph = chain();
  Node* before = &graph.nodes().back();
  for (int i = 0; i < 2000; ++i) {
    Node* added = Builder{graph, "extra", before}.apply(*graph.inputs()[0], Function::abs).producer();
    REQUIRE(added->precedes(*before));
    if (i % 3 == 0) before = added;
  }
  verify(graph);
  graph.erase_unused();
  CHECK(verified_nodes(graph) == verified_nodes(chain()));
}

TEST_CASE("the builder folds constants, and shares their bytes where it can") {
  Graph graph;
  const Builder build{graph, "w"};
  Value& filter = build.constant(Array::of<float>({2, 3, 1}, {1, 2, 3, 4, 5, 6}));
  CHECK(build.transpose(filter, {0, 2, 1}).constant().bytes.data() == filter.constant().bytes.data());
  const auto swapped = build.transpose(filter, {1, 0, 2}).constant().values<float>();
  CHECK(std::vector(swapped.begin(), swapped.end()) == std::vector<float>{1, 4, 2, 5, 3, 6});
  CHECK(graph.nodes().empty());
}

TEST_CASE("the verifier names the tensor that is wrong") {
  Graph graph = chain();
  Node& first = graph.nodes().front();
  SECTION("a type") {
    first.output().type.shape = {3};
    CHECK_THROWS_WITH(verify(graph), "tensor 'a': it has the type f32[3], but its node gives f32[2]");
  }
  SECTION("an order") {
    graph.set_input(first, 0, Builder{graph, "late"}.apply(*graph.inputs()[0], Function::exp));
    CHECK_THROWS_WITH(verify(graph), "tensor 'late': it is used before it is defined");
  }
  SECTION("scales") {
    const Graph codes = parse_graph("input %q: u8[3] quantized(0, [1, 2], [0, 0])");
    CHECK_THROWS_WITH(verify(codes), "tensor 'q': its 2 scales don't match axis 0");
  }
  SECTION("a packing") {
    const Graph packed = parse_graph("const %w: f32[4, 4] packed(16, 1, 1, 1)\n%y = abs %w");
    CHECK_THROWS_WITH(verify(packed), ContainsSubstring("can't read that"));
  }
}

}  // namespace nopal
