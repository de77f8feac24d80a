#include <stdexcept>

#include "test/support/bundles.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

TEST_CASE("An observer sees each input and result in order, with its name and quantization") {
  Graph graph = parse_graph(every_primitive);
  std::vector<std::string> names;
  std::vector<Quantization> quantizations;
  const std::vector<const Value*> values = numbered_activations(graph);
  BundleSession(load(graph, contents_of(graph))).run(drawn_inputs(graph, 2), [&](const Observation& seen) {
    CHECK(seen.number == names.size());
    CHECK(seen.name == values.at(seen.number)->name);
    CHECK(seen.tensor.shape[0] == 2);
    names.emplace_back(seen.name);
    if (seen.quantization != nullptr) quantizations.push_back(*seen.quantization);
  });
  CHECK(names.size() == values.size());
  CHECK(quantizations == std::vector{*node_at(graph, 1).output().type.quantization});
}

TEST_CASE("An observer's exception ends the run, and the session stays usable") {
  const Graph graph = parse_graph(every_primitive);
  const std::vector<Array> inputs = drawn_inputs(graph);
  BundleSession session(load(graph, contents_of(graph)));
  const auto stop_at_conv = [](const Observation& seen) {
    if (seen.name == "conv") throw std::out_of_range("enough");
  };
  CHECK_THROWS_AS(session.run(inputs, stop_at_conv), std::out_of_range);
  CHECK(same_bits(session.run(inputs), interpret(graph, inputs)));
}

TEST_CASE("Inputs of the wrong number or type are refused by name") {
  const Graph graph = parse_graph(every_primitive);
  BundleSession session(load(graph, contents_of(graph)));
  std::vector<Array> inputs = drawn_inputs(graph);
  CHECK_THROWS_WITH(session.run(std::span(inputs).first(1)),
                    ContainsSubstring("test.nopal: it takes 2 input(s), not 1"));
  inputs[1] = cast(inputs[1], ElementType::i32);
  CHECK_THROWS_WITH(session.run(inputs), ContainsSubstring("input 'gain' has 4 bytes of i32"));
}

}  // namespace
}  // namespace nopal::test
