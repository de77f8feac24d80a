// Operators whose effect is settled when converting.
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

Value& lower_identity(Lowering& n) { return n.input(); }

Value& lower_dropout(Lowering& n) {
  n.disregard({"ratio", "seed", "is_test"});
  if (n.has_input(2) && n.size_input(2) != 0 && !(n.has_input(1) && n.reals_input(1) == std::vector{0.0F})) {
    throw Unsupported("training mode is not supported");
  }
  const ElementType mask = n.opset() < 10 ? n.input().type.element : ElementType::boolean;
  if (n.wants(1)) n.set_output(1, n.broadcast(n.number(1, mask), sizes_of(n.input())));
  return n.input();
}

Value& lower_if(Lowering& n) {
  if (!n.known(n.input())) throw Unsupported("a condition that is computed at run time is not supported");
  n.disregard({"then_branch", "else_branch"});
  const std::vector<Value*> outputs = n.inline_graph(fixed(n.size_input(0)) != 0 ? "then_branch" : "else_branch");
  if (outputs.size() != n.output_count())
    throw Error("it has {} outputs, but its branch has {}", n.output_count(), outputs.size());
  for (size_t i = 1; i < outputs.size(); ++i) n.set_output(i, *outputs[i]);
  return *outputs[0];
}

constexpr Operator control_table[] = {
    {"Dropout", lower_dropout},
    {"Identity", lower_identity},
    {"If", lower_if},
};

}  // namespace

Family control_operators() { return control_table; }

}  // namespace nopal::importer
