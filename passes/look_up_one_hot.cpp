// The product of a one-hot code and a matrix is one of the matrix's columns. TensorFlow models embed tokens that way.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "lib/ir/builder.h"
#include "passes/affine_map.h"
#include "passes/edit.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace nopal {
namespace {

// The comparison whose booleans these floats are.
const Node* comparison_behind(const Value& floats) {
  const Node* node = floats.producer();
  if (node == nullptr) return nullptr;
  const bool is_select = node->is<schema::Select>() && node->input().shape() == floats.shape() &&
                         scalar_of(node->input(1)) == 1.0F && scalar_of(node->input(2)) == 0.0F;
  return is_select || node->is<schema::Cast>() ? node->input().producer_if<schema::Arithmetic>() : nullptr;
}

// 0, 1, 2... along the last axis.
bool lists_classes(const Value& value, Dim classes) {
  if (!value.is_constant() || value.rank() == 0 || value.shape().back() != classes || value.shape().count() != classes)
    return false;
  const Array numbers = cast(value.constant(), ElementType::i64);
  int64_t next = 0;
  return std::ranges::all_of(numbers.values<int64_t>(), [&](int64_t number) { return number == next++; });
}

// The integers [..., 1] that the tensor is the one-hot code of.
Value* coded_integers(const Value& code) {
  const Node* equal = comparison_behind(code);
  if (equal == nullptr || equal->op().get<schema::Arithmetic>().operation != schema::Operation::equal) return nullptr;
  for (const size_t side : {0, 1}) {
    Value& x = equal->input(side);
    const bool is_index = x.type.element == ElementType::i32 || x.type.element == ElementType::i64;
    if (is_index && !x.is_constant() && x.rank() == code.rank() && x.shape().back() == 1 &&
        lists_classes(equal->input(1 - side), code.shape().back()))
      return &x;
  }
  return nullptr;
}

// A row for each class, and then one of zeros for the integers that are no class.
Array embedding_of(const Array& weights) {
  const int64_t outputs = weights.shape[0], classes = weights.shape[1];
  const std::span<const float> values = weights.values<float>();
  std::vector<float> rows((classes + 1) * outputs);
  for (int64_t i = 0; i < std::ssize(values); ++i) rows[i % classes * outputs + i / classes] = values[i];
  return Array::of({classes + 1, outputs}, std::move(rows));
}

Rewrite one_hot_as_gather(Graph& graph, Node& node) {
  if (!node.is<schema::Matmul>() || node.computation().inputs.size() != 2) return no_match;
  const Value& weights = node.input(1);
  if (!weights.is_constant() || weights.rank() != 2 || weights.type.element != ElementType::f32) return no_match;
  Value* integers = coded_integers(node.input());
  if (integers == nullptr || node.op() != Op(schema::MatmulT{})) return no_match;
  if (!std::ranges::all_of(weights.constant().values<float>(), [](float weight) { return std::isfinite(weight); }))
    return declined("a weight is not finite");

  // The index -1 is the last row too.
  const Builder builder{graph, node.output().name + ".rows", &node};
  const auto limit = [&](Value& x, schema::Operation operation, int64_t bound) -> Value& {
    Value& constant = builder.constant(cast(Array::scalar(bound), x.type.element));
    return builder.add({schema::ArithmeticT{.operation = operation}, {&x, &constant}});
  };
  Value& flat = builder.reshape(*integers, Shape(integers->shape().begin(), integers->shape().end() - 1));
  Value& rows = limit(limit(flat, schema::Operation::max, -1), schema::Operation::min, weights.shape()[1].upper());
  Value* result = &builder.add({schema::GatherT{}, {&builder.constant(embedding_of(weights.constant())), &rows}});
  if (!node.stages().empty()) result = &builder.add({schema::ElementwiseT{}, {result}, {}, node.stages()});
  succeed(graph, node.output(), *result);
  return done;
}

}  // namespace

void look_up_one_hot(Graph& graph, PassContext& context) {
  apply_rules(graph, {{"one-hot as gather", one_hot_as_gather}}, context);
}

}  // namespace nopal
