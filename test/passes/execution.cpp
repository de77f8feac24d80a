#include "test/passes/execution.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "lib/ir/interpret.h"
#include "lib/ir/symbolic.h"
#include "lib/primitives/elements.h"
#include "lib/primitives/primitive.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

int64_t size_at(Dim dim, Sizes sizes) {
  return evaluate(dim, [&](const Symbol& symbol) { return sizes == Sizes::largest ? symbol.upper : symbol.lower; });
}

void check_close(const Array& actual, const Array& expected) {
  REQUIRE(actual.element == expected.element);
  REQUIRE(actual.shape == expected.shape);
  const Tensor a = actual.tensor(), e = expected.tensor();
  double largest = 1, worst = 0;
  for (int64_t i = 0; i < e.count(); ++i) {
    const double x = load_real(a, i), y = load_real(e, i);
    if (std::isfinite(y)) largest = std::max(largest, std::abs(y));
    if (x != y) worst = std::max(worst, std::isnan(x - y) ? HUGE_VAL : std::abs(x - y));
  }
  CHECK(worst <= 1e-4 * largest);
}

std::vector<Array> run_in_arena(const Graph& graph, int64_t arena_bytes, Sizes sizes) {
  std::vector<std::byte> arena(arena_bytes, std::byte{0xff});
  const auto tensor_of = [&](const Value* value) {
    if (value->is_constant()) return value->constant().tensor();
    const Placement placement = value->placement.value_or(Placement{});
    Tensor tensor{.data = arena.data() + placement.offset, .element = value->type.element, .rank = value->rank()};
    std::ranges::transform(value->shape(), tensor.shape, [&](Dim dim) { return size_at(dim, sizes); });
    tensor.set_strides(placement.pitch);
    return tensor;
  };

  const std::vector<Array> inputs = random_inputs(graph, sizes);
  for (size_t i = 0; i < inputs.size(); ++i) copy_elements(inputs[i].tensor(), tensor_of(graph.inputs()[i]));
  for (const Node& node : graph.nodes()) {
    std::vector<Function> functions;
    for (const Stage& stage : node.stages()) functions.push_back(stage.function);
    std::vector<int64_t> dims;
    for (const Dim dim : node.dims()) dims.push_back(size_at(dim, sizes));
    std::vector<Tensor> tensors(node.inputs().size());
    std::vector<const Tensor*> arguments;
    for (size_t i = 0; i < tensors.size(); ++i) arguments.push_back(&(tensors[i] = tensor_of(&node.input(i))));
    const Tensor result = tensor_of(&node.output());
    const Tensor* const output = &result;
    REQUIRE(evaluate({&node.op().table(), functions, dims, arguments, {&output, 1}}) == nullptr);
  }

  std::vector<Array> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back(copy_of(tensor_of(output.value)));
  return outputs;
}

}  // namespace

std::vector<Array> random_inputs(const Graph& graph, Sizes sizes) {
  std::minstd_rand random(graph.inputs().size() + 1);
  std::vector<Array> inputs;
  for (const Value* input : graph.inputs()) {
    std::vector<int64_t> shape;
    for (const Dim dim : input->shape()) shape.push_back(size_at(dim, sizes));
    std::vector<float> values(size_at(input->shape().count(), sizes));
    for (float& value : values) {
      const auto drawn = static_cast<float>(random() % 256);
      value = is_float(input->type.element) ? (drawn - 127.5F) / 32 : drawn;
    }
    inputs.push_back(cast(Array::of(shape, values), input->type.element));
  }
  return inputs;
}

void check_same_meaning(const Graph& before, const Graph& after) {
  for (const Sizes sizes : {Sizes::smallest, Sizes::largest}) {
    const std::vector<Array> inputs = random_inputs(before, sizes);
    const std::vector<Array> expected = interpret(before, inputs), actual = interpret(after, inputs);
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      CHECK(after.outputs()[i].name == before.outputs()[i].name);
      check_close(actual[i], expected[i]);
    }
  }
}

void check_runs_in_arena(const Graph& planned, int64_t arena_bytes) {
  for (const Sizes sizes : {Sizes::smallest, Sizes::largest}) {
    const std::vector<Array> expected = interpret(planned, random_inputs(planned, sizes));
    const std::vector<Array> actual = run_in_arena(planned, arena_bytes, sizes);
    for (size_t i = 0; i < actual.size(); ++i) {
      const bool has_same_bits = actual[i].bytes.text() == expected[i].bytes.text();
      CAPTURE(planned.outputs()[i].name);
      CHECK(has_same_bits);
    }
  }
}

}  // namespace nopal::test
