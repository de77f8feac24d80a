// The text form can't give several values one name, so this pass's test is not among the text cases.
#include <string>
#include <vector>

#include "lib/ir/text.h"
#include "passes/pipeline.h"
#include "test/support/catch.h"

namespace nopal::test {

TEST_CASE("only a value that holds an ONNX tensor is left with its name") {
  Graph graph = parse_graph(R"(
      input %x: f32[1, 2, 4, 4]
      const %w: f32[2, 1, 1, 2]
      %conv_1 = transpose %x {perm: [0, 2, 3, 1]}
      %conv_2 = conv %conv_1, %w
      %conv_3 = transpose %conv_2 {perm: [0, 3, 1, 2]}
      %relu_1 = max %conv_3, 0
      %norm_1 = reduce %relu_1 {kind: max, axes: [1]}
      %norm_2 = sub %relu_1, %norm_1
      %y_1 = tanh %norm_2
      output %y_1 as %y)");
  for (const Node& node : graph.nodes()) node.output().name.resize(node.output().name.find('_'));

  PassContext context;
  optimize(graph, context);
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.push_back(node.output().name);
  CHECK(names == std::vector<std::string>{"x.transpose", "relu", "norm.reduce", "y.elementwise", "y"});
}

}  // namespace nopal::test
