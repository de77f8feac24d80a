// Attention from its parts: matmul, scale, masks, softmax and matmul. It takes its inputs by heads and gives its result
// so, through transposes that choose_layout and fold_transposes then remove.
#include <algorithm>
#include <climits>
#include <cmath>
#include <optional>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/affine_map.h"
#include "passes/attention_scores.h"
#include "passes/edit.h"
#include "passes/formula.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

const Node* equality_test(const Value& value) {
  const Node* node = value.producer_if<schema::Arithmetic>();
  return node != nullptr && node->op().get<schema::Arithmetic>().operation == schema::Operation::equal ? node : nullptr;
}

// The weights in where(isnan(weights), 0, weights), by which PyTorch gives zeros for a query that sees no key.
Value* inside_nan_guard(const Value& value) {
  const Node* select = value.producer_if<schema::Select>();
  const Node* negation = select != nullptr ? equality_test(select->input(0)) : nullptr;
  const Node* test = negation != nullptr ? equality_test(negation->input(0)) : nullptr;
  if (test == nullptr || scalar_of(select->input(1)) != 0.0F) return nullptr;
  const Value& falsehood = negation->input(1);
  if (!falsehood.is_constant() || falsehood.shape().count() != 1 ||
      falsehood.constant().bytes.data()[0] != std::byte{0})
    return nullptr;
  Value& weights = select->input(2);
  return &test->input(0) == &weights && &test->input(1) == &weights && weights.shape() == value.shape() ? &weights
                                                                                                        : nullptr;
}

struct SoftmaxWeights {
  const Node* softmax;
  bool is_shared;
};

std::optional<SoftmaxWeights> trace_weights(const Value& weights) {
  const Value* value = &weights;
  bool is_shared = !value->has_one_use();
  if (regroups_matrices(value->producer())) {
    value = &value->producer()->input();
    is_shared |= !value->has_one_use();
  }
  if (const Value* guarded = inside_nan_guard(*value)) {
    value = guarded;
    is_shared |= value->uses().size() != 3;
  }
  const Node* softmax = value->producer_if<schema::Softmax>();
  if (softmax == nullptr || softmax->op().get<schema::Softmax>().log) return std::nullopt;
  return {{softmax, is_shared}};
}

Shape leading_axes(const Shape& shape) { return {shape.begin(), shape.end() - std::min(shape.rank(), 2)}; }

// Any split of the matrices into batch and heads is right, but only the model's own lets the transposes go. A model
// that merges the two axes had them apart just before, or has just transposed its heads to the front.
Dim count_heads(Value& queries) {
  Value* value = &queries;
  for (int step = 0; step < 4 && value->rank() < 4; ++step) {
    const auto multiple = Formula(*value).as_multiple();
    if (multiple && multiple->first.value() != nullptr && multiple->first.value()->shape() == value->shape())
      value = multiple->first.value();
    else if (regroups_matrices(value->producer()))
      value = &value->producer()->input();
  }
  const Node* transpose = value->producer_if<schema::Transpose>();
  const bool has_moved_heads =
      value->rank() == 3 && transpose != nullptr && transpose->op().get<schema::Transpose>().perm[0] != 0;
  const Dim heads = value->rank() > 3 || has_moved_heads ? value->shape()[value->rank() - 3] : 1;
  return heads.is_constant() && heads.upper() > 0 && heads.upper() <= INT_MAX ? heads : 1;
}

// Makes one f32 tensor, which broadcasts to [batch, heads, queries, keys], of the parts of a mask.
class MaskWriter {
 public:
  MaskWriter(const Builder& builder, Dim batch, Dim heads) : builder_(builder), batch_(batch), heads_(heads) {}

  Value* write(const std::vector<MaskPart>& parts) const {
    Value* mask = nullptr;
    for (const MaskPart& part : parts) {
      if (mask != nullptr || part.kind != MaskPart::Kind::floor) mask = &extend(mask, part);
    }
    return mask;
  }

 private:
  Value& extend(Value* mask, const MaskPart& part) const {
    const auto number = [&] { return &builder_.scalar(static_cast<float>(part.number)); };
    if (part.kind == MaskPart::Kind::floor) return apply(*mask, Function::max, number());
    Value& tensor = by_heads(*part.tensor, part.scores);
    if (part.kind == MaskPart::Kind::add) {
      Value& added = part.number == 1 ? tensor : apply(tensor, Function::mul, number());
      return mask != nullptr ? apply(*mask, Function::add, &added) : added;
    }
    Value* rest = mask != nullptr ? mask : &builder_.scalar(0);
    const bool fills_where = part.kind == MaskPart::Kind::fill_where;
    return builder_.add({schema::SelectT{}, {&tensor, fills_where ? number() : rest, fills_where ? rest : number()}});
  }

  // Folding is left to fold_constants, which knows when a result is too large.
  Value& apply(Value& x, Function function, Value* operand) const {
    return builder_.add({.op = schema::ElementwiseT{}, .inputs = {&x}, .stages = {{function, {operand}}}});
  }

  Value& by_heads(Value& tensor, const Shape& scores) const {
    if (tensor.rank() <= 2 || leading_axes(scores) == Shape{batch_, heads_}) return tensor;
    const Dim queries = tensor.shape()[tensor.rank() - 2], keys = tensor.shape().back();
    if (leading_axes(tensor.shape()).count() == 1) return builder_.reshape(tensor, {queries, keys});
    Shape full = leading_axes(scores);
    full.push_back(queries);
    full.push_back(keys);
    Value& repeated =
        full == tensor.shape() ? tensor : builder_.add({schema::BroadcastT{}, {&tensor}, {full.begin(), full.end()}});
    return builder_.reshape(repeated, {batch_, heads_, queries, keys});
  }

  const Builder& builder_;
  Dim batch_, heads_;
};

bool is_bare_float_product(const Node& node) {
  if (!node.is<schema::Matmul>() || node.inputs().size() != 2 || !node.stages().empty()) return false;
  const schema::MatmulT params = node.op().get<schema::Matmul>();
  const Value& second = node.input(1);
  return !params.swap_a && !params.swap_b && second.type.element == ElementType::f32 &&
         node.output().type.element == ElementType::f32 && (!second.is_constant() || second.rank() > 2);
}

// How many heads keys or values have, unless they are broadcast in another way than over all the heads.
std::optional<Dim> count_key_heads(const Value& keys, const Value& partner, Dim heads) {
  Shape wanted = leading_axes(partner.shape());
  const Shape given = leading_axes(keys.shape());
  if (given == wanted) return heads;
  if (wanted.rank() == 0 || wanted.back() != heads) return std::nullopt;
  wanted[wanted.rank() - 1] = 1;
  return given == wanted ? std::optional<Dim>(1) : std::nullopt;
}

Rewrite recognize_weighted_sum(Graph& graph, Node& node) {
  const auto weights = is_bare_float_product(node) ? trace_weights(node.input(0)) : std::nullopt;
  if (!weights) return no_match;
  const auto scores = trace_scores(weights->softmax->input());
  if (!scores) return declined("the scores are not a product that is only scaled, capped and masked");
  if (!is_bare_float_product(*scores->product)) return no_match;
  if (weights->is_shared || scores->is_shared) return declined("the scores or the weights are also used elsewhere");
  const bool replaces = std::ranges::any_of(scores->masks, &MaskPart::must_replace);
  if (replaces && scores->masks.size() > 1)
    return declined("one of several masks replaces scores with a moderate number");

  Value &queries = scores->product->input(scores->is_transposed ? 1 : 0),
        &keys = scores->product->input(scores->is_transposed ? 0 : 1), &values = node.input(1);
  const Dim heads = count_heads(queries), batch = leading_axes(queries.shape()).count() / heads;
  const auto key_heads = count_key_heads(keys, queries, heads);
  if (!key_heads || count_key_heads(values, node.input(0), heads) != key_heads)
    return declined("the queries, keys or values are broadcast over the batch");

  const auto by_heads = [&](Value& x, Dim count) -> Value& {
    return Builder{graph, x.name + ".heads", &node}.reshape(x,
                                                            {batch, count, x.shape()[x.rank() - 2], x.shape().back()});
  };
  Value& y = node.output();
  const Builder builder{graph, y.name + ".heads", &node}, mask_builder{graph, y.name + ".mask", &node};
  Computation attention{
      .op = schema::AttentionT{.heads = static_cast<int>(heads.upper()),
                               .key_heads = static_cast<int>(key_heads->upper()),
                               .scale = static_cast<float>(scores->scale),
                               .softcap = static_cast<float>(scores->softcap.value_or(0)),
                               .mask_replaces = replaces},
      .inputs = {&by_heads(queries, heads), &by_heads(keys, *key_heads),
                 &Builder{graph, values.name + ".heads", &node}.transpose(by_heads(values, *key_heads), {0, 1, 3, 2})}};
  if (Value* mask = MaskWriter(mask_builder, batch, heads).write(scores->masks)) attention.inputs.push_back(mask);
  Value& split = builder.reshape(graph.add(y.name + ".attention", std::move(attention), &node),
                                 {batch, y.shape()[y.rank() - 2], heads, y.shape().back()});
  succeed(graph, y, builder.reshape(heads == 1 ? split : builder.transpose(split, {0, 2, 1, 3}), y.shape()));
  return done;
}

}  // namespace

void recognize_attention(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"attention", recognize_weighted_sum, Fusion::attention}}, context);
}

}  // namespace nopal
