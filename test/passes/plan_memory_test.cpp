#include "passes/plan_memory.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "lib/ir/builder.h"
#include "lib/ir/text.h"
#include "passes/check_memory_plan.h"
#include "passes/pipeline.h"
#include "test/passes/execution.h"
#include "test/passes/random_graph.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

// A graph with a plan that has been checked and run.
struct Planned {
  Graph graph;
  Arena arena;

  explicit Planned(std::string_view text) : Planned(parse_graph(text)) {}
  explicit Planned(Graph unplanned) : graph(std::move(unplanned)), arena(plan_memory(graph)) {
    CAPTURE(to_string(graph));
    REQUIRE_NOTHROW(check_memory_plan(graph, arena.bytes));
    check_runs_in_arena(graph, arena.bytes);
  }

  Placement operator[](std::string_view name) const {
    std::vector<const Value*> values(graph.inputs().begin(), graph.inputs().end());
    for (const Node& node : graph.nodes()) values.push_back(&node.output());
    const auto found = std::ranges::find(values, name, &Value::name);
    REQUIRE(found != values.end());
    return (*found)->placement.value_or(Placement{-1});
  }
};

// Fused channels-last networks of the usual families, in floats or in codes. They are planned but never run.
class Network {
 public:
  explicit Network(ElementType element, int size) : element_(element) {
    Value& input = builder_.transpose(graph_.add_input("x", {.shape = {1, 3, size, size}}), {0, 2, 3, 1});
    x_ = &conv(elementwise(input), 32, 2);
  }

  void residual_stage(int channels, int stride) {
    for (int block = 0; block < 3; ++block, stride = 1) {
      Value& inner = conv(conv(*x_, channels), channels, stride);
      x_ = &conv(inner, 4 * channels, 1, block == 0 ? &conv(*x_, 4 * channels, stride) : x_);
    }
  }

  void inverted_stage(int channels, int stride) {
    for (int block = 0; block < 3; ++block, stride = 1) {
      const Dim wide = x_->shape().back() * 6;
      x_ = &conv(conv(conv(*x_, wide), wide, stride), channels / 2, 1, block == 0 ? nullptr : x_);
    }
  }

  void squeeze_excite_stage(int channels, int stride) {
    for (int block = 0; block < 2; ++block, stride = 1) {
      const Dim wide = x_->shape().back() * 4;
      Value& inner = conv(conv(*x_, wide), wide, stride);
      Value& mean = builder_.add({schema::ReduceT{.kind = schema::ReduceKind::mean, .axes = {1, 2}}, {&inner}});
      Value& gate = conv(conv(elementwise(mean), 8), wide);
      x_ = &conv(elementwise(inner, {{Function::mul, {&gate}}}), channels / 2, 1, block == 0 ? nullptr : x_);
    }
  }

  void dense_stage(int channels, int stride) {
    x_ = &conv(*x_, channels, stride);
    for (int layer = 0; layer < 12; ++layer) x_ = &concat({x_, &conv(conv(elementwise(*x_), 128), 32)});
  }

  void inception_stage(int channels, int stride) {
    x_ = &conv(*x_, 2 * channels, stride);
    for (int block = 0; block < 3; ++block) {
      x_ = &concat({&conv(*x_, channels), &conv(conv(*x_, channels * 3 / 4), channels),
                    &conv(conv(conv(*x_, channels), channels * 3 / 2), channels * 3 / 2),
                    &conv(elementwise(*x_), channels / 2)});
    }
  }

  Graph finish() && {
    graph_.add_output("y", *x_);
    return std::move(graph_);
  }

 private:
  Value& zeros(ElementType element, std::vector<int64_t> shape) {
    Array array{element, std::move(shape)};
    array.bytes = Bytes::own(std::vector<std::byte>(array.count() * size_of(element)));
    return builder_.constant(std::move(array));
  }

  Value& conv(Value& x, Dim outputs, int stride = 1, Value* residual = nullptr) {
    const bool is_float = element_ == ElementType::f32;
    const int64_t inputs = x.shape().back().upper();
    Value& weights = zeros(is_float ? element_ : ElementType::i8, {outputs.upper(), 1, 1, inputs});
    Computation conv{.op = schema::ConvT{.stride = {stride, stride}}, .inputs = {&x, &weights}, .stored_as = element_};
    if (!is_float) conv.inputs.push_back(&zeros(element_, {inputs}));
    if (residual != nullptr) conv.stages.push_back({Function::add, {residual}});
    return builder_.add(std::move(conv));
  }

  Value& elementwise(Value& x, std::vector<Stage> stages = {}) {
    return builder_.add({schema::ElementwiseT{}, {&x}, {}, std::move(stages), element_});
  }

  Value& concat(std::vector<Value*> pieces) { return builder_.add({schema::ConcatT{.axis = 3}, std::move(pieces)}); }

  ElementType element_;
  Graph graph_;
  Builder builder_{graph_, "t"};
  Value* x_;
};

}  // namespace

TEST_CASE("elementwise nodes, softmax and reshape stay in one buffer") {
  const Planned plan(R"(
      input %x: f32[4, 8]
      %a = tanh %x
      %b = reshape %a [2, 16]
      %y = softmax %b
      output %y)");
  CHECK(plan.arena.bytes == 128);
}

TEST_CASE("state shares a place with its next value, unless one step has both") {
  const Planned plan(R"(
      input %x: f32[1, 8]
      input %h: f32[1, 8]
      input %c: f32[1, 8]
      const %w: f32[8, 8]
      %a = matmul %h, %w | add %x
      %next_h = matmul %a, %w
      %next_c = matmul %c, %w
      %y = matmul %next_c, %w
      output %y, %next_h, %next_c
      state 2)");
  CHECK(plan["next_h"] == plan["h"]);
  CHECK(plan["next_c"] != plan["c"]);
  CHECK(plan["y"] != plan["c"]);
}

TEST_CASE("a column range has no more rows than the product of its sizes' bounds") {
  const Planned plan(R"(
      dim h 3..9
      dim w 3..9
      input %x: f32[h, w, 4]
      %inner = slice %x [1, 1, 0, h - 2, w - 2, 4]
      %left = tanh %inner
      %right = sigmoid %inner
      %y = concat %left, %right {axis: 2}
      output %y)");
  CHECK(plan["right"].pitch == 8);
}

TEST_CASE("a tensor is not overwritten while a view of it is still to be read") {
  const Planned plan(R"(
      input %x: f32[4, 8]
      %view = reshape %x [32]
      %a = tanh %x
      %b = exp %view
      output %a, %b)");
  CHECK(plan["a"] != plan["x"]);
  CHECK(plan["b"] == plan["x"]);
}

TEST_CASE("a tensor is not overwritten by a node that also broadcasts a part of it") {
  const Planned plan(R"(
      input %x: f32[4, 8]
      %row = slice %x [0, 0, 1, 8]
      %y = sub %x, %row
      output %y)");
  CHECK(plan["row"] == plan["x"]);
  CHECK(plan["y"] != plan["x"]);
}

TEST_CASE("a convolution overwrites its dying residual, but never its own input") {
  const Planned plan(R"(
      input %x: f32[1, 4, 4, 2]
      const %w: f32[2, 3, 3, 2]
      %a = conv %x, %w {pads: [1, 1, 1, 1]}
      %b = conv %a, %w {pads: [1, 1, 1, 1]} | add %x
      %y = conv %b, %w {pads: [1, 1, 1, 1]} | add %b
      output %y)");
  CHECK(plan["b"] == plan["x"]);
  CHECK(plan["y"] != plan["b"]);
}

TEST_CASE("nested concats along the last axis share one buffer") {
  const Planned plan(R"(
      dim batch 1..3
      input %x: f32[batch, 4, 2]
      %a = tanh %x
      %b = exp %x
      %ab = concat %a, %b {axis: 2}
      %c = abs %ab
      %y = concat %ab, %c {axis: 2}
      %z = sigmoid %x
      output %y, %z)");
  const int64_t start = plan["y"].offset;
  CHECK(plan["a"] == Placement{start, 8});
  CHECK(plan["b"] == Placement{start + 8, 8});
  CHECK(plan["ab"] == Placement{start, 8});
  CHECK(plan["c"] == Placement{start + 16, 8});
}

TEST_CASE("an input, an output, a constant and a repeated piece are copied into a concat of columns") {
  const Planned plan(R"(
      input %x: f32[4, 2]
      const %k: f32[4, 2]
      %a = tanh %x
      %b = exp %x
      %y = concat %x, %k, %a, %a, %b {axis: 1}
      output %y, %b)");
  CHECK(plan["x"].pitch == 0);
  CHECK(plan["b"].pitch == 0);
  CHECK(plan["a"] == Placement{plan["y"].offset + 16, 10});
}

TEST_CASE("a concat along an outer axis is a view only where its offsets are fixed") {
  const auto is_view = [](const std::string& shape, const std::string& axis) {
    const Planned plan("dim n 1..3\n input %a: f32" + shape + "\n input %b: f32" + shape +
                       "\n %y = concat %a, %b {axis: " + axis + "}\n output %y");
    return plan["a"] == plan["y"];
  };
  CHECK(is_view("[1, 4, 4]", "1"));
  CHECK(is_view("[2, 4, 4]", "0"));
  CHECK_FALSE(is_view("[2, 4, 4]", "1"));
  CHECK_FALSE(is_view("[n, 4, 4]", "0"));
  CHECK_FALSE(is_view("[1, 4, n]", "1"));
}

TEST_CASE("slices of rows and of columns are views") {
  const Planned plan(R"(
      input %x: f32[6, 8]
      %rows = slice %x [2, 0, 3, 8]
      %block = slice %rows [1, 4, 2, 2]
      %flat = reshape %block [4]
      %strided = slice %x [0, 0, 3, 8] {step: [2, 1]}
      %columns = slice %x [0, 1, 6, 2]
      output %flat, %strided, %columns)");
  const int64_t start = plan["x"].offset;
  CHECK(plan["rows"] == Placement{start + 64, 0});
  CHECK(plan["block"] == Placement{start + 112, 8});
  CHECK(plan["flat"].offset != plan["block"].offset);
  CHECK(plan["strided"].offset != start);
  CHECK(plan["columns"].pitch == 0);
}

TEST_CASE("unused inputs and empty tensors have places") {
  const Planned plan(R"(
      input %unused: f32[4]
      input %x: f32[4, 2]
      %none = slice %x [0, 0, 4, 0]
      %y = concat %none, %x {axis: 1}
      output %y, %none)");
  CHECK(plan["unused"].offset != plan["x"].offset);
}

TEST_CASE("random graphs give the same bits inside their arenas") {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Graph optimized = random_graph(seed, true);
    const Planned as_imported(optimized.clone());
    PassContext context;
    optimize(optimized, context);
    const Planned plan(std::move(optimized));
    CHECK(plan.arena.bytes >= plan.arena.lower_bound_bytes);
  }
}

TEST_CASE("the arenas of common networks are within 1% of their lower bounds") {
  const std::array families = {&Network::residual_stage, &Network::inverted_stage, &Network::squeeze_excite_stage,
                               &Network::dense_stage, &Network::inception_stage};
  const auto family = GENERATE_COPY(range<size_t>(0, families.size()));
  const auto element = GENERATE(ElementType::f32, ElementType::u8);
  const auto size = GENERATE(224, 299);
  CAPTURE(family, name_of(element), size);

  Network network(element, size);
  for (const int channels : {32, 64, 128, 256}) (network.*families[family])(channels, 2);
  Graph graph = std::move(network).finish();
  const Arena arena = plan_memory(graph);
  check_memory_plan(graph, arena.bytes);
  CHECK(arena.bytes <= arena.lower_bound_bytes + arena.lower_bound_bytes / 100);
}

}  // namespace nopal::test
