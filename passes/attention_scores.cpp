#include "passes/attention_scores.h"

#include <algorithm>

#include "passes/affine_map.h"
#include "passes/formula.h"
#include "passes/permutation.h"

namespace nopal {
namespace {

constexpr double swallows_scores = -1e30;

Value& before_broadcasts(Value& value) {
  const Node* node = value.producer_if<schema::Broadcast>();
  if (node == nullptr) return value;
  // A broadcast also gives symbolic sizes another spelling, which the mask must keep.
  Shape both = node->input().shape();
  return broadcast(both, value.shape()) ? node->input() : value;
}

bool is_all_zeros(const Value& value) {
  return value.is_constant() && std::ranges::all_of(value.constant().values<float>(), [](float x) { return x == 0; });
}

// The matmul whose matrices this node transposes, as an Einsum with the keys first does.
const Node* under_matrix_transpose(const Node& node) {
  const Node* product = node.is<schema::Transpose>() ? node.input().producer_if<schema::Matmul>() : nullptr;
  if (product == nullptr) return nullptr;
  Permutation perm = permutation_of(node);
  std::swap(perm.back(), perm[perm.size() - 2]);
  return is_identity(perm) ? product : nullptr;
}

// Walks back from the softmax. `shape` is that of the scores at the place that it has reached.
class ScoreTracer {
 public:
  std::optional<AttentionScores> trace(const Formula& formula, const Shape& shape) {
    const Value* value = formula.value();
    if (--steps_left_ < 0 || (value != nullptr && value->shape() != shape)) return std::nullopt;
    auto scores =
        value == nullptr || formula.last_stage() != nullptr ? through_stage(formula, shape) : through_node(*value);
    if (scores && value != nullptr && !value->has_one_use()) scores->is_shared = true;
    return scores;
  }

 private:
  std::optional<AttentionScores> through_node(const Value& value) {
    const Node* node = value.producer();
    if (node == nullptr) return std::nullopt;
    if (node->is<schema::Matmul>()) return AttentionScores{node};
    if (const Node* product = under_matrix_transpose(*node))
      return AttentionScores{.product = product, .is_transposed = true, .is_shared = !product->output().has_one_use()};
    if (regroups_matrices(node)) return trace(node->input(), node->input().shape());
    if (!node->is<schema::Select>()) return std::nullopt;
    for (const size_t side : {1, 2}) {
      const auto fill = scalar_of(before_broadcasts(node->input(side)));
      if (!fill || *fill == 0) continue;
      const auto kind = side == 1 ? MaskPart::Kind::fill_where : MaskPart::Kind::fill_unless;
      return masked(node->input(3 - side), {kind, &before_broadcasts(node->input(0)), *fill, value.shape()});
    }
    return std::nullopt;
  }

  std::optional<AttentionScores> through_stage(const Formula& formula, const Shape& shape) {
    if (const auto multiple = formula.as_multiple()) return scaled(multiple->first, multiple->second, shape);
    if (const auto inner = formula.argument_of(Function::tanh)) {
      auto scores = trace(*inner, shape);
      if (!scores || scores->softcap || !scores->masks.empty()) return std::nullopt;
      scores->softcap = 1;
      return scores;
    }
    for (const auto& [inner, bound] : formula.sides_of(Function::max)) {
      const float floor = bound.scalar().value_or(0);
      if (floor <= swallows_scores) return masked(inner, {MaskPart::Kind::floor, nullptr, floor, shape});
    }
    for (const Function function : {Function::add, Function::sub}) {
      for (const auto& [inner, added] : formula.sides_of(function)) {
        if (added.value() == nullptr || added.value()->type.element != ElementType::f32) continue;
        const double sign = function == Function::add ? 1 : -1;
        if (auto scores = masked(inner, {MaskPart::Kind::add, &before_broadcasts(*added.value()), sign, shape}))
          return scores;
      }
    }
    return std::nullopt;
  }

  // c * cap * tanh(s / cap) has the cap c * cap, and the scale c * s.
  std::optional<AttentionScores> scaled(const Formula& inner, double factor, const Shape& shape) {
    auto scores = factor > 0 ? trace(inner, shape) : std::nullopt;
    if (!scores) return std::nullopt;
    scores->scale *= factor;
    if (scores->softcap) *scores->softcap *= factor;
    for (MaskPart& part : scores->masks) part.number *= factor;
    return scores;
  }

  std::optional<AttentionScores> masked(const Formula& inner, const MaskPart& part) {
    auto scores = trace(inner, part.scores);
    if (scores && (part.kind != MaskPart::Kind::add || !is_all_zeros(*part.tensor))) scores->masks.push_back(part);
    return scores;
  }

  int steps_left_ = 48;  // either side of a sum may be the scores, so the search needs a limit
};

}  // namespace

bool MaskPart::must_replace() const { return kind != Kind::add && !(number <= swallows_scores); }

std::optional<AttentionScores> trace_scores(Value& scores) { return ScoreTracer().trace(scores, scores.shape()); }

bool regroups_matrices(const Node* node) {
  if (node == nullptr || !node->is<schema::Reshape>()) return false;
  const Shape &from = node->input().shape(), &to = node->output().shape();
  return from.rank() >= 2 && to.rank() >= 2 && std::equal(from.end() - 2, from.end(), to.end() - 2) &&
         from.count() == to.count();
}

}  // namespace nopal
