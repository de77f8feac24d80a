// The importer wraps each convolution and pool in transposes. This pass moves transposes towards the outputs, through
// the nodes that work as well in any order of axes, until they meet their inverses and cancel.
#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// How many neighbours a rule examines to see whether a move will pay. It keeps the pass linear.
constexpr size_t lookahead = 16;

bool is_transpose_by(const Node* node, const Permutation& perm) {
  return node != nullptr && node->is<schema::Transpose>() && permutation_of(*node) == perm;
}

bool works_in_any_layout(const Node& node) {
  return node.is<schema::Elementwise>() || node.is<schema::Concat>() || node.is<schema::Pad>() ||
         node.is<schema::Slice>() || node.is<schema::Reduce>();
}

// Whether a transpose by `perm` that gave this value would soon meet its inverse.
bool would_cancel(const Value& value, const Permutation& perm) {
  const Permutation undo = inverse(perm);
  std::vector<const Node*> users;
  const auto add_users = [&](const Value& used) {
    for (const Use& use : used.uses()) {
      if (users.size() == lookahead) break;
      if (use.node != nullptr) users.push_back(use.node);
    }
  };
  add_users(value);
  for (size_t i = 0; i < users.size(); ++i) {  // NOLINT(modernize-loop-convert): the list grows
    if (is_transpose_by(users[i], undo)) return true;
    if (works_in_any_layout(*users[i])) add_users(users[i]->output());
  }
  return false;
}

Shape with_rank(const Shape& shape, size_t rank) {
  std::vector<Dim> dims(rank - shape.rank(), 1);
  dims.insert(dims.end(), shape.begin(), shape.end());
  return {dims.begin(), dims.end()};
}

// Whether the value is in the layout of a convolution or pool shortly before it.
bool is_channels_last(const Value& value) {
  std::vector<const Value*> sources = {&value};
  for (size_t i = 0; i < sources.size(); ++i) {  // NOLINT(modernize-loop-convert): the list grows
    const Node* producer = sources[i]->producer();
    if (producer == nullptr) continue;
    if (producer->is<schema::Conv>() || producer->is<schema::Pool>()) return true;
    if (producer->is<schema::ScaledLayer>()) return producer->input(1).rank() > 2;
    if (!works_in_any_layout(*producer)) continue;
    for (const Value* input : producer->inputs()) {
      if (!input->is_constant() && sources.size() < lookahead) sources.push_back(input);
    }
  }
  return false;
}

// A small operand that is broadcast has no say in the layout.
bool is_minor(const Node& node, const Value& input) {
  return (node.is<schema::Elementwise>() || node.is<schema::Rotary>()) && input.shape() != node.output().shape();
}

// What it takes to have an input of the node, broadcast, transposed by `perm`.
enum class Cost : uint8_t { nothing, free_transpose, transpose };

Cost cost_of(const Node& node, const Value& input, const Permutation& perm) {
  const bool moves_nothing = keeps_order(with_rank(input.shape(), perm.size()), perm);
  if (input.is_constant()) return moves_nothing || input.has_one_use() ? Cost::nothing : Cost::transpose;
  if (input.producer_if<schema::Transpose>() != nullptr && std::cmp_equal(input.rank(), perm.size()))
    return Cost::nothing;
  if (moves_nothing) return is_minor(node, input) ? Cost::nothing : Cost::free_transpose;
  const auto uses = std::span(input.uses()).first(std::min(input.uses().size(), lookahead));
  const bool exists = std::ranges::any_of(uses, [&](const Use& use) { return is_transpose_by(use.node, perm); });
  return exists ? Cost::free_transpose : Cost::transpose;
}

// The value, broadcast and transposed, for `user` to read.
Value& transposed_for(Graph& graph, Node& user, Value& value, const Permutation& perm) {
  if (value.rank() == 0) return value;
  const Node* producer = value.producer();
  if (is_transpose_by(producer, inverse(perm))) return producer->input();

  const Builder builder{graph, value.name, &user};
  Value& widened = builder.reshape(value, with_rank(value.shape(), perm.size()));
  Value& result = builder.transpose(widened, perm);
  if (&widened != &value && &widened != &result) graph.erase_if_unused(widened);
  return result;
}

// Replaces the node with `inner` followed by a transpose.
void replace_with_transpose_of(Graph& graph, Node& node, Computation inner, const Permutation& perm) {
  const Builder builder{graph, node.output().name, &node};
  Value& result = builder.add(std::move(inner));
  if (const auto& quantization = node.output().type.quantization) {
    result.type.quantization = with_axis(*quantization, perm[quantization->axis]);
  }
  succeed(graph, node.output(), builder.transpose(result, perm));
}

// The node's parameters and dims for inputs that have not yet been transposed by `perm`.
Computation before_transpose(const Node& node, const Permutation& perm) {
  Computation computation = node.computation();
  const Permutation undo = inverse(perm);
  computation.dims = permuted(computation.dims, undo);
  if (node.is<schema::Concat>()) {
    computation.op = schema::ConcatT{.axis = perm[node.op().get<schema::Concat>().axis]};
  } else if (node.is<schema::Slice>()) {
    computation.op = schema::SliceT{.step = permuted(node.op().get<schema::Slice>().step, undo)};
  } else if (node.is<schema::Reduce>()) {
    auto params = node.op().get<schema::Reduce>();
    for (int& axis : params.axes) axis = perm[axis];
    std::ranges::sort(params.axes);
    computation.op = std::move(params);
  }
  return computation;
}

// The transpose whose layout the node could adopt.
const Node* leading_transpose(const Node& node) {
  for (const Value* input : node.inputs()) {
    if (input->producer_if<schema::Transpose>() != nullptr && !is_minor(node, *input)) return input->producer();
  }
  return nullptr;
}

// f(transpose(x), y)  ==  transpose(f(x, untranspose(y)))
Rewrite sink_transpose(Graph& graph, Node& node) {
  const Node* transpose = works_in_any_layout(node) || node.is<schema::Rotary>() ? leading_transpose(node) : nullptr;
  if (transpose == nullptr) return no_match;
  const Permutation perm = permutation_of(*transpose), undo = inverse(perm);
  const bool moves_columns = !perm.empty() && perm.back() + 1 != std::ssize(perm);
  if (is_identity(perm) || (node.is<schema::Rotary>() && moves_columns)) return no_match;

  Cost cost = Cost::nothing;
  for (const Value* input : node.inputs()) cost = std::max(cost, cost_of(node, *input, undo));
  // Where the inputs disagree, only the convolutions' layout may win. Otherwise the next sweep could undo the move.
  if (cost != Cost::nothing && !is_channels_last(transpose->input())) return no_match;
  if (cost == Cost::transpose && !would_cancel(node.output(), perm)) {
    return declined("another input would have to be transposed");
  }

  Computation inner = before_transpose(node, perm);
  const size_t data_inputs = node.is<schema::Pad>() ? 1 : inner.inputs.size();  // a fill has no layout
  for (Value*& input : std::span(inner.inputs).first(data_inputs)) input = &transposed_for(graph, node, *input, undo);
  for (Stage& stage : inner.stages) {
    for (Value*& operand : stage.operands) operand = &transposed_for(graph, node, *operand, undo);
  }
  replace_with_transpose_of(graph, node, std::move(inner), perm);
  return done;
}

// Axes [first, last) of a reshape's input, which become axes [first_result, last_result) of its output.
struct AxisGroup {
  int first, last, first_result, last_result;
};

std::vector<AxisGroup> axis_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int first = 0, first_result = 0;
  for (int last = 1; last < from.rank(); ++last) {
    for (int last_result = first_result + 1; last_result < to.rank(); ++last_result) {
      if (from.count(first, last) != to.count(first_result, last_result)) continue;
      groups.push_back({first, last, first_result, last_result});
      first = last;
      first_result = last_result;
      break;
    }
  }
  groups.push_back({first, from.rank(), first_result, to.rank()});
  return groups;
}

// A reshape splits and merges axes within groups, so the order of the groups can be changed after it. What is left
// before it reorders axes within a group, as a channel shuffle does.
Rewrite sink_transpose_through_reshape(Graph& graph, Node& node) {
  const Node* transpose = node.is<schema::Reshape>() ? node.input().producer_if<schema::Transpose>() : nullptr;
  if (transpose == nullptr || node.input().rank() == 0 || node.output().type.quantization) return no_match;
  const Permutation perm = permutation_of(*transpose);
  const Shape& shape = node.output().shape();

  std::vector<AxisGroup> groups = axis_groups(node.input().shape(), shape);
  std::ranges::sort(groups, {}, [&](const AxisGroup& group) { return perm[group.first]; });
  Permutation before, undo_after;
  for (const AxisGroup& group : groups) {
    for (int axis = group.first; axis < group.last; ++axis) before.push_back(perm[axis]);
    for (int axis = group.first_result; axis < group.last_result; ++axis) undo_after.push_back(axis);
  }
  const Permutation after = inverse(undo_after);
  if (is_identity(after) || (!is_identity(before) && !would_cancel(node.output(), after))) return no_match;

  Value& input = Builder{graph, node.input().name, &node}.transpose(transpose->input(), before);
  replace_with_transpose_of(graph, node, {node.op(), {&input}, permuted(node.dims(), undo_after)}, after);
  return done;
}

// A dense layer on a flattened picture takes its terms in any order, if its weights are reordered to match.
Rewrite sink_transpose_into_weights(Graph& graph, Node& node) {
  if (!node.is<schema::Matmul>() || node.computation().inputs.size() != 2) return no_match;
  Node* flatten = node.input().producer_if<schema::Reshape>();
  const Node* transpose = flatten != nullptr ? flatten->input().producer_if<schema::Transpose>() : nullptr;
  Value& weights = node.input(1);
  if (transpose == nullptr || !weights.is_constant() || weights.rank() != 2) return no_match;

  const Permutation perm = permutation_of(*transpose);
  Shape unflattened = transpose->output().shape();
  if (perm.empty() || perm[0] != 0 || unflattened.count(1, unflattened.rank()) != weights.shape()[1]) return no_match;
  if (keeps_order(transpose->input().shape(), perm)) return no_match;
  if (!weights.has_one_use()) return declined("the weights are shared");
  if (!flatten->output().has_one_use()) return declined("the flattened tensor is also used elsewhere");

  const Builder builder{graph, weights.name};
  unflattened[0] = weights.shape()[0];
  Array split = weights.constant();
  split.shape.clear();
  for (const Dim dim : unflattened) split.shape.push_back(dim.upper());
  Value& original = builder.constant(std::move(split));
  Value& reordered = builder.transpose(original, inverse(perm));
  graph.set_input(node, 1, builder.reshape(reordered, weights.shape()));
  graph.set_input(*flatten, 0, transpose->input());
  graph.erase_if_unused(original);
  graph.erase_if_unused(reordered);
  return done;
}

Rewrite join_transposes(Graph& graph, Node& node) {
  const Node* first = node.is<schema::Transpose>() ? node.input().producer_if<schema::Transpose>() : nullptr;
  if (first == nullptr) return no_match;
  const Permutation both = permuted(permutation_of(*first), permutation_of(node));
  if (is_identity(both)) {
    graph.replace(node.output(), first->input());
  } else {
    graph.update(node, {schema::TransposeT{.perm = both}, {&first->input()}});
  }
  return done;
}

}  // namespace

void choose_layout(Graph& graph, PassContext& context) {
  apply_rules(graph,
              {{"chain of transposes", join_transposes},
               {"transpose through a node", sink_transpose},
               {"transpose through a reshape", sink_transpose_through_reshape},
               {"transpose into weights", sink_transpose_into_weights}},
              context);
}

}  // namespace nopal
