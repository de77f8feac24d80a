// The float operations are in ONNX Runtime's order, so that a box at the very threshold goes the same way.
#include "lib/primitives/definition.h"
#include "lib/primitives/heap.h"

namespace nopal::primitives {
namespace {

Fault infer_suppress(const Inference& step) {
  const Shape &boxes = step.inputs[0].shape, &scores = step.inputs[1].shape;
  if (std::ranges::any_of(step.inputs, [](const TensorType& x) { return x.element != ElementType::f32; })) {
    return "the inputs must be f32";
  }
  if (boxes.rank() != 3 || scores.rank() != 3 || boxes[2] != 4 || boxes[0] != scores[0] || boxes[1] != scores[2]) {
    return "the boxes must be [B, N, 4] and the scores [B, classes, N]";
  }
  for (const TensorType& threshold : step.inputs.subspan(2)) {
    if (threshold.shape.rank() != 0) return "a threshold must be a scalar";
  }
  if (step.dims.size() != 1 || step.dims[0].upper() < 0) return "there must be one dim, the most boxes to keep";
  step.outputs[0] = {ElementType::i64, {scores.count(0, 2) * step.dims[0]}};
  step.outputs[1] = {ElementType::i64, {}};
  step.outputs[2] = {ElementType::i64, {scores[2]}};
  return nullptr;
}

struct Span {
  float low, high;

  static Span between(float a, float b) { return a < b ? Span{a, b} : Span{b, a}; }
  float length() const { return high - low; }
  float shared_with(Span other) const { return std::min(high, other.high) - std::max(low, other.low); }
};

bool overlap_exceeds(const float* a, const float* b, float threshold) {
  const Span a_rows = Span::between(a[0], a[2]), a_columns = Span::between(a[1], a[3]);
  const Span b_rows = Span::between(b[0], b[2]), b_columns = Span::between(b[1], b[3]);
  const float height = a_rows.shared_with(b_rows), width = a_columns.shared_with(b_columns);
  if (height <= 0 || width <= 0) return false;
  const float shared = width * height;
  const float both = a_columns.length() * a_rows.length() + b_columns.length() * b_rows.length() - shared;
  return both > 0 && shared / both > threshold;
}

// One class of one picture.
struct Contest {
  const float* scores;
  const float* boxes;
  int64_t box_pitch;
  int64_t count;

  // A damaged bundle may lay the lists of positions over each other, or over the inputs.
  int64_t checked(int64_t position) const { return std::clamp<int64_t>(position, 0, count - 1); }
  float score(int64_t position) const { return scores[checked(position)]; }
  const float* box(int64_t position) const { return boxes + checked(position) * box_pitch; }

  // Gives how many of the candidates it has kept.
  int64_t keep_best(std::span<int64_t> candidates, float threshold, std::span<int64_t> kept) const {
    PositionHeap heap(candidates.data(), std::ssize(candidates),
                      [this](int64_t i, int64_t j) { return score(i) > score(j) || (score(i) == score(j) && i < j); });
    size_t kept_count = 0;
    while (kept_count < kept.size() && !heap.empty()) {
      const int64_t best = checked(heap.pop());
      const auto hides_it = [&](int64_t other) { return overlap_exceeds(box(best), box(other), threshold); };
      if (std::ranges::none_of(kept.first(kept_count), hides_it)) kept[kept_count++] = best;
    }
    return static_cast<int64_t>(kept_count);
  }
};

Fault evaluate_suppress(const Evaluation& step) {
  const Tensor &boxes = *step.inputs[0], &scores = *step.inputs[1];
  const float threshold = element_at<float>(*step.inputs[2], 0);
  if (threshold < 0 || threshold > 1) return "the overlap's threshold is not within 0..1";
  const bool takes_all = step.inputs.size() == 3;
  const float least_score = takes_all ? 0 : element_at<float>(*step.inputs[3], 0);
  const std::span kept(static_cast<int64_t*>(step.outputs[0]->data), step.outputs[0]->count());
  const std::span candidates(static_cast<int64_t*>(step.outputs[2]->data), scores.columns());
  int64_t total = 0;
  for (int64_t row = 0; row < scores.rows() && !kept.empty() && !candidates.empty(); ++row) {
    const Contest contest{&element_at<float>(scores, row * scores.pitch()),
                          &element_at<float>(boxes, row / scores.shape[1] * boxes.strides[0]), boxes.pitch(),
                          scores.columns()};
    size_t candidate_count = 0;
    for (int64_t i = 0; i < contest.count; ++i) {
      if (takes_all || contest.scores[i] > least_score) candidates[candidate_count++] = i;
    }
    const std::span own = kept.subspan(total, step.dims[0]);
    const int64_t count = contest.keep_best(candidates.first(candidate_count), threshold, own);
    for (int64_t& position : own.first(count)) position = row * contest.count + contest.checked(position);
    total += count;
  }
  std::ranges::fill(kept.subspan(total), 0);
  std::ranges::fill(candidates, 0);  // validation looks at every output
  element_at<int64_t>(*step.outputs[1], 0) = total;
  return nullptr;
}

}  // namespace

const Definition suppress{.infer = infer_suppress,
                          .evaluate = evaluate_suppress,
                          .least_inputs = 3,
                          .most_inputs = 4,
                          .dims_for_each_axis = any_dims,
                          .count_outputs = [](const schema::Op&) { return 3; }};

}  // namespace nopal::primitives
