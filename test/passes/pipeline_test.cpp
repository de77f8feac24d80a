#include "passes/pipeline.h"

#include <set>
#include <string>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/ir/text.h"
#include "test/passes/execution.h"
#include "test/passes/random_graph.h"
#include "test/support/catch.h"

namespace nopal::test {

TEST_CASE("optimize keeps the meaning of random graphs, and gives each activation its own name") {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    const Graph before = random_graph(seed, false);
    Graph after = before.clone(), again = before.clone();
    PassContext context;
    optimize(after, context);
    optimize(again, context);
    CAPTURE(seed, to_string(before), to_string(after));
    check_same_meaning(before, after);
    CHECK(to_string(again) == to_string(after));

    std::set<std::string> names;
    for (const Value* input : after.inputs()) names.insert(input->name);
    for (const Node& node : after.nodes()) names.insert(node.output().name);
    CHECK(names.size() == after.inputs().size() + after.nodes().size());
    for (const auto& [name, value] : after.outputs()) CHECK(value->name == name);
  }
}

TEST_CASE("the context counts fusions and sees every pass") {
  Graph graph = parse_graph(R"(
      input %x: f32[1, 4, 4, 2]
      const %w: f32[2, 1, 1, 2]
      const %scale: f32[2]
      %a = conv %x, %w
      %b = affine %a, %scale, 1
      %c = add %b, %x
      %y = max %c, 0
      output %y)");
  std::vector<std::string> passes;
  PassContext context{.after_pass = [&](std::string_view pass, const Graph&) { passes.emplace_back(pass); }};
  optimize(graph, context);
  CHECK(context.fusions == std::map<std::string, int>{{"conv-BN/scale", 1}, {"residual", 1}, {"activation", 1}});
  CHECK(passes.front() == "remove_dead_code");
  CHECK(passes.back() == "name_tensors");

  const Lowered lowered = lower(graph, reference_target(), context);
  CHECK(passes.back() == "plan_memory");
  CHECK(lowered.arena_bytes == 256);
  CHECK(lowered.arena_lower_bound_bytes == 256);
  CHECK_FALSE(graph.inputs()[0]->placement);
  CHECK_THROWS_WITH(run_pass("fuse_everything", graph, context), ContainsSubstring("no pass named"));
}

TEST_CASE("any choice of fusions keeps the meaning of random graphs") {
  for (uint32_t seed = 0; seed < 256; ++seed) {
    PassContext context;
    for (int bit = 0; bit < 8; ++bit) {
      if ((seed >> bit & 1) != 0) context.config.fusions_off.insert(static_cast<Fusion>(bit));
    }
    const Graph before = random_graph(seed, false);
    Graph after = before.clone();
    optimize(after, context);
    CAPTURE(seed, to_string(before), to_string(after));
    check_same_meaning(before, after);
  }
}

TEST_CASE("an activation that is switched off does not come in with a residual") {
  Graph graph = parse_graph(R"(
      input %x: f32[1, 4, 4, 2]
      const %w: f32[2, 1, 1, 2]
      %a = conv %x, %w
      %b = max %a, 0
      %y = add %b, %x
      output %y)");
  PassContext context{.config = {.fusions_off = {Fusion::activation}}};
  optimize(graph, context);
  CHECK(graph.nodes().front().stages().empty());
}

TEST_CASE("in-place planning and views are switched apart") {
  const Graph graph = parse_graph(R"(
      input %x: f32[4, 16]
      %a = tanh %x
      %y = reshape %a [64]
      output %y)");
  for (const MemorySettings memory : {MemorySettings{true, true}, {true, false}, {false, true}, {false, false}}) {
    PassContext context{.config = {.memory = memory}};
    const Lowered lowered = lower(graph, reference_target(), context);
    const auto shares_memory = [](const Node& node) { return node.input().placement == node.output().placement; };
    CHECK(shares_memory(lowered.graph.nodes().front()) == memory.in_place);
    CHECK(shares_memory(lowered.graph.nodes().back()) == memory.views);
  }
}

TEST_CASE("a very deep and wide graph is optimized and planned") {
  constexpr int depth = 10'000;
  Graph graph;
  const Builder builder{graph, "t"};
  Value* x = &builder.transpose(graph.add_input("x", {.shape = {2, 8}}), {1, 0});
  std::vector<Value*> all;
  for (int i = 0; i < depth; ++i) {
    x = &builder.apply(*x, Function::tanh);
    all.push_back(x);
  }
  graph.add_output("y", builder.add({schema::ConcatT{.axis = 1}, all}));

  PassContext context;
  optimize(graph, context);
  CHECK(graph.nodes().size() == depth + 2);
  const Lowered lowered = lower(graph, reference_target(), context);
  CHECK(lowered.arena_bytes == lowered.arena_lower_bound_bytes);
}

}  // namespace nopal::test
