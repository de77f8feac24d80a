#include "passes/check_memory_plan.h"

#include <fmt/core.h>

#include <random>
#include <string>
#include <vector>

#include "lib/ir/text.h"
#include "lib/support/error.h"
#include "passes/pipeline.h"
#include "passes/plan_memory.h"
#include "test/passes/execution.h"
#include "test/passes/random_graph.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

constexpr int64_t arena_size = 1024;

std::string verdict(const Graph& graph, int64_t bytes) {
  try {
    check_memory_plan(graph, bytes);
    return "safe";
  } catch (const Error& error) {
    return error.what();
  }
}

// For nodes that follow an input %x, f32[4, 4], in the arena's first 64 bytes.
std::string verdict(const std::string& nodes) {
  return verdict(parse_graph("input %x: f32[4, 4] at(0, 0)\n const %w: f32[4, 4]\n" + nodes), arena_size);
}

}  // namespace

TEST_CASE("the checker wants every activation in a proper place") {
  CHECK(verdict("%y at(960, 0) = tanh %x") == "safe");
  CHECK_THAT(verdict("%y = tanh %x"), ContainsSubstring("'y' has no place"));
  CHECK_THAT(verdict("%y at(964, 0) = tanh %x"), ContainsSubstring("outside the arena"));
  CHECK_THAT(verdict("%y at(960, 5) = tanh %x"), ContainsSubstring("outside the arena"));
  CHECK_THAT(verdict("%y at(-64, 0) = tanh %x"), ContainsSubstring("outside the arena"));
  CHECK_THAT(verdict("%y at(66, 0) = tanh %x"), ContainsSubstring("not aligned"));
  CHECK_THAT(verdict("%y at(64, 3) = tanh %x"), ContainsSubstring("rows that overlap"));
  CHECK_THAT(verdict("%y at(64, 8) = tanh %x \n output %y"), ContainsSubstring("not dense"));
  CHECK_THAT(verdict("input %z: f32[4] at(60, 0)"), ContainsSubstring("'z' overwrites 'x'"));
}

TEST_CASE("the checker keeps what a block comes back to") {
  const auto loop = [](int sum, int stack) {
    return verdict(fmt::format(R"(
        const %n: i64[] = [2]
        const %yes: bool[] = [1]
        %i at(64, 0) = loop %n, %yes [2]
        %a at({}, 0) = tanh %x
        %b at(128, 0) = abs %a
        %k at(72, 0), %y at({}, 0) = end_loop %i, %yes, %b [2] {{stacked: 1}})",
                               sum, stack));
  };
  CHECK(loop(256, 512) == "safe");
  CHECK_THAT(loop(0, 512), ContainsSubstring("'a' overwrites 'x'"));
  CHECK_THAT(loop(256, 256), ContainsSubstring("'a' overwrites 'y'"));
}

TEST_CASE("the checker allows only exact replacement of a dying input") {
  CHECK(verdict("%y at(0, 0) = tanh %x") == "safe");
  CHECK(verdict("%y at(0, 0) = matmul %w, %w | add %x") == "safe");
  for (const char* nodes : {
           "%y at(4, 0) = tanh %x",
           "%y at(0, 8) = tanh %x",
           "%y: u8[4, 4] at(0, 0) = tanh %x",
           "%y at(0, 0) = tanh %x \n output %x",
           "%y at(0, 0) = tanh %x \n %z at(64, 0) = tanh %x",
           "%y at(0, 0) = matmul %x, %w | add %x",
           "%y at(0, 0) = transpose %x {perm: [1, 0]}",
           "%row at(0, 0) = slice %x [0, 0, 1, 4] \n %y at(0, 0) = add %x, %row",
           "%view at(0, 0) = reshape %x [16] \n %y at(0, 0) = tanh %x \n output %view",
       }) {
    CAPTURE(nodes);
    CHECK_THAT(verdict(nodes), ContainsSubstring("'y' overwrites"));
  }
}

TEST_CASE("the checker takes a copy for a view only if every element is in place") {
  CHECK(verdict("%y at(20, 4) = slice %x [1, 1, 2, 2]") == "safe");
  CHECK(verdict("%y at(0, 8) = slice %x [0, 0, 2, 4] {step: [2, 1]}") == "safe");
  CHECK(verdict("%y at(0, 0) = concat %x, %x {axis: 0}") == "safe");
  for (const char* nodes : {
           "%y at(20, 0) = slice %x [1, 1, 2, 2]",
           "%y at(16, 4) = slice %x [1, 1, 2, 2]",
           "%y at(0, 0) = slice %x [0, 0, 2, 4] {step: [2, 1]}",
           "%y at(0, 0) = concat %x, %x {axis: 1}",
           "%y at(0, 4) = reshape %x [8, 2]",
           "%z at(64, 0) = tanh %x \n %y at(0, 0) = concat %x, %w {axis: 0} \n output %z",
       }) {
    CAPTURE(nodes);
    CHECK_THAT(verdict(nodes), ContainsSubstring("'y' overwrites"));
  }
}

TEST_CASE("the checker refuses a view that holds only at the largest sizes") {
  const Graph graph = parse_graph(R"(
      dim n 1..4
      input %a: f32[n, 4] at(0, 0)
      input %b: f32[n, 4] at(64, 0)
      %y at(0, 0) = concat %a, %b {axis: 0})");
  CHECK_THAT(verdict(graph, arena_size), ContainsSubstring("'y' overwrites"));
}

TEST_CASE("the checker is exact for interleaved rows") {
  for (int pitch = 4; pitch <= 12; ++pitch) {
    for (int start = 0; start <= 72; ++start) {
      bool overlaps = false;
      for (int i = 0; i < 16; ++i) {
        const int in_a = start + i / 4 * pitch + i % 4 - 40;
        overlaps |= in_a >= 0 && in_a < 32 && in_a % 8 < 4;
      }
      const std::string nodes = fmt::format("%a at({}, 8) = tanh %x \n %b at({}, {}) = exp %x \n %c at(0, 0) = abs %a",
                                            64 + 4 * 40, 64 + 4 * start, pitch);
      CAPTURE(nodes);
      CHECK((verdict(nodes) != "safe") == overlaps);
    }
  }
}

TEST_CASE("the checker finds the one column that is written among many that are live") {
  const auto with_column_at = [](int written, int missing) {
    std::string nodes = "%first at(0, 4) = slice %x [0, 0, 4, 1] \n", columns = "%first";
    for (int column = 0; column < 20; ++column) {
      if (column == missing) continue;
      nodes += fmt::format("%c{} at({}, 20) = abs %first \n", column, 400 + 4 * column);
      columns += fmt::format(", %c{}", column);
    }
    return verdict(nodes + fmt::format("%y at({}, 20) = exp %first \n %z at(64, 0) = concat {} {{axis: 1}}",
                                       400 + 4 * written, columns));
  };
  for (int written = 0; written < 60; ++written) {
    CHECK(with_column_at(written, written % 20) == "safe");
    CHECK_THAT(with_column_at(written, 20 + written), ContainsSubstring(fmt::format("'c{}'", written % 20)));
  }
}

TEST_CASE("a plan changed at random runs correctly whenever the checker accepts it") {
  int accepted = 0, refused = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Graph graph = random_graph(seed, true);
    PassContext context;
    optimize(graph, context);
    const int64_t bytes = plan_memory(graph).bytes;
    std::vector<Value*> values;
    for (const Node& node : graph.nodes()) values.push_back(&node.output());

    std::mt19937 random(seed);
    for (int attempt = 0; attempt < 20; ++attempt) {
      Value& moved = *values[random() % values.size()];
      const auto former = std::exchange(moved.placement, values[random() % values.size()]->placement);
      if (moved.placement == former) continue;
      if (verdict(graph, bytes) == "safe") {
        CAPTURE(seed, to_string(graph));
        check_runs_in_arena(graph, bytes);
        ++accepted;
      } else {
        moved.placement = former;
        ++refused;
      }
    }
  }
  CHECK(accepted > 50);
  CHECK(refused > 50);
}

}  // namespace nopal::test
