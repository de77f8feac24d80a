// Removes nodes that do nothing, joins chains of copies, and gives elementwise nodes the form that later rules expect.
#include <algorithm>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

std::vector<int> steps_of(const Node& slice) {
  std::vector<int> steps = slice.op().get<schema::Slice>().step;
  steps.resize(slice.output().rank(), 1);
  return steps;
}

bool is_unit_step(int step) { return step == 1; }

bool passes_input_on(const Node& node) {
  if (node.inputs().empty() || node.input().shape() != node.output().shape()) return false;
  switch (node.op().primitive()) {
    case schema::PrimitiveTraits<schema::Reshape>::enum_value: return true;
    case schema::PrimitiveTraits<schema::Concat>::enum_value: return node.inputs().size() == 1;
    case schema::PrimitiveTraits<schema::Transpose>::enum_value: return is_identity(permutation_of(node));
    case schema::PrimitiveTraits<schema::Slice>::enum_value: return std::ranges::all_of(steps_of(node), is_unit_step);
    case schema::PrimitiveTraits<schema::Pad>::enum_value:
      return std::ranges::all_of(node.dims(), [](Dim padding) { return padding == 0; });
    case schema::PrimitiveTraits<schema::Elementwise>::enum_value:
      return node.stages().empty() && node.input().type.element == node.output().type.element;
    default: return false;
  }
}

Rewrite remove_identity(Graph& graph, Node& node) {
  if (!passes_input_on(node)) return no_match;
  graph.replace(node.output(), node.input());
  return done;
}

Rewrite join_reshapes(Graph& graph, Node& node) {
  if (!node.is<schema::Reshape>()) return no_match;
  const Node* first = node.input().producer_if<schema::Reshape>();
  if (first == nullptr) return no_match;
  graph.set_input(node, 0, first->input());
  return done;
}

Rewrite join_slices(Graph& graph, Node& node) {
  if (!node.is<schema::Slice>()) return no_match;
  const Node* first = node.input().producer_if<schema::Slice>();
  if (first == nullptr) return no_match;

  const std::vector<int> first_steps = steps_of(*first);
  std::vector<int> steps = steps_of(node);
  std::vector<Dim> dims = node.dims();
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    dims[axis] = first->dims()[axis] + dims[axis] * first_steps[axis];
    if (__builtin_mul_overflow(steps[axis], first_steps[axis], &steps[axis])) return declined("the step is too large");
  }
  if (std::ranges::all_of(steps, is_unit_step)) steps.clear();
  graph.update(node, {schema::SliceT{.step = steps}, {&first->input()}, dims});
  return done;
}

// 2 - x becomes x | sub_from 2.
Rewrite start_from_activation(Graph& graph, Node& node) {
  if (!node.is<schema::Elementwise>() || !node.input().is_constant()) return no_match;
  for (Value* input : node.inputs()) {
    if (input->is_constant()) continue;
    if (auto computation = starting_from(node, *input)) {
      graph.update(node, std::move(*computation));
      return done;
    }
  }
  return no_match;
}

// gate * map becomes map | mul gate: only the input can be dequantized on the way.
Rewrite start_from_full_tensor(Graph& graph, Node& node) {
  if (stages_keep_shape(node)) return no_match;
  for (Value* input : node.inputs()) {
    if (input->is_constant() || input->shape() != node.output().shape()) continue;
    if (auto computation = starting_from(node, *input)) {
      graph.update(node, std::move(*computation));
      return done;
    }
  }
  return no_match;
}

// A constant operand [1, 1, C] becomes a vector, and one of a single element a scalar.
Rewrite squeeze_operand(Graph& graph, Node& node) {
  if (node.stages().empty()) return no_match;
  if (node.is<schema::Elementwise>() && node.input().rank() != node.output().rank()) return no_match;

  for (size_t i = node.computation().inputs.size(); i < node.inputs().size(); ++i) {
    Value& operand = node.input(i);
    if (!operand.is_constant() || operand.rank() == 0 || operand.shape().count() != operand.shape().back()) continue;
    const Shape squeezed = operand.shape().back() == 1 ? Shape{} : Shape{operand.shape().back()};
    if (squeezed == operand.shape()) continue;
    graph.set_input(node, i, Builder{graph, operand.name}.reshape(operand, squeezed));
    return done;
  }
  return no_match;
}

}  // namespace

void simplify(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"identity", remove_identity},
               {"chain of reshapes", join_reshapes},
               {"chain of slices", join_slices},
               {"operand order", start_from_activation},
               {"operand order", start_from_full_tensor},
               {"operand shape", squeeze_operand}},
              context);
}

}  // namespace nopal
