// Non-maximum suppression. The classes are settled apart, each trying a box against a vector of kept ones at a time,
// and a second phase closes the gaps between their lists.
#include "lib/kernels/common/vector.h"
#include "lib/primitives/heap.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// The boxes that one class has kept, with a list for each of their sides.
class KeptBoxes {
 public:
  static constexpr int64_t bytes_for(int64_t most) { return round_up(most, lanes) * 4 * int64_t{sizeof(float)}; }

  KeptBoxes(void* memory, int64_t most) : sides_(static_cast<float*>(memory)), pitch_(round_up(most, lanes)) {}

  int64_t count() const { return count_; }

  bool add_unless_hidden(const float* box, float threshold) {
    const float top = box[0] < box[2] ? box[0] : box[2], bottom = box[0] < box[2] ? box[2] : box[0];
    const float left = box[1] < box[3] ? box[1] : box[3], right = box[1] < box[3] ? box[3] : box[1];
    for (int64_t first = 0; first < count_; first += lanes) {
      const auto kept = [&](int side) { return load<Floats>(sides_ + side * pitch_ + first); };
      const Floats height = shared_length(top, bottom, kept(0), kept(1));
      const Floats width = shared_length(left, right, kept(2), kept(3)), shared = width * height;
      const Floats both = (right - left) * (bottom - top) + (kept(3) - kept(2)) * (kept(1) - kept(0)) - shared;
      if (__builtin_reduce_or((height > 0) & (width > 0) & (both > 0) & (shared / both > threshold)) != 0) return false;
    }
    const float own[] = {top, bottom, left, right};
    for (int side = 0; side < 4; ++side) {
      float* place = sides_ + side * pitch_ + count_;
      if (count_ % lanes == 0) store(place, splat(0));  // an empty box hides none
      *place = own[side];
    }
    ++count_;
    return true;
  }

 private:
  NOPAL_INLINE static Floats shared_length(float low, float high, Floats lows, Floats highs) {
    return (highs < high ? highs : splat(high)) - (lows > low ? lows : splat(low));
  }

  float* sides_;
  int64_t pitch_;
  int64_t count_ = 0;
};

// Gives how many boxes the class keeps, and lists them from its own place in the output on.
int64_t settle_class(const Call* call, int64_t row, void* scratch) {
  const Tensor &boxes = *call->inputs[0], &all_scores = *call->inputs[1];
  const int64_t count = all_scores.columns(), most = call->dims[0];
  const float* scores = data_of<float>(all_scores) + row * all_scores.pitch();
  const bool takes_all = call->input_count == 3;
  const float least_score = takes_all ? 0 : *data_of<float>(*call->inputs[3]);
  auto* candidates = reinterpret_cast<int64_t*>(static_cast<uint8_t*>(scratch) + KeptBoxes::bytes_for(most));
  int64_t candidate_count = 0;
  for (int64_t i = 0; i < count; ++i) {
    candidates[candidate_count] = i;
    candidate_count += takes_all || scores[i] > least_score ? 1 : 0;
  }

  PositionHeap heap(candidates, candidate_count, [scores](int64_t i, int64_t j) {
    return scores[i] > scores[j] || (scores[i] == scores[j] && i < j);
  });
  const float* own_boxes = data_of<float>(boxes) + row / all_scores.shape[1] * boxes.strides[0];
  int64_t* positions = data_of<int64_t>(*call->outputs[0]) + row * most;
  KeptBoxes kept(scratch, most);
  while (kept.count() < most && !heap.empty()) {
    const int64_t best = heap.pop();
    if (kept.add_unless_hidden(own_boxes + best * boxes.pitch(), *data_of<float>(*call->inputs[2]))) {
      positions[kept.count() - 1] = row * count + best;
    }
  }
  return kept.count();
}

void clear_positions(int64_t* positions, int64_t count) {
  constexpr int64_t in_a_vector = vector_bytes / sizeof(int64_t);
  for (; count >= in_a_vector; count -= in_a_vector, positions += in_a_vector) store(positions, splat(0));
  for (; count > 0; --count) *positions++ = 0;
}

void join_classes(const Call* call, const int64_t* counts) {
  const Tensor &list = *call->outputs[0], &unneeded = *call->outputs[2];
  auto* positions = data_of<int64_t>(list);
  int64_t total = 0;
  for (int64_t row = 0; row < call->inputs[1]->rows(); ++row) {
    for (int64_t i = 0; i < counts[row]; ++i) positions[total++] = positions[row * call->dims[0] + i];
  }
  clear_positions(positions + total, list.count() - total);
  clear_positions(data_of<int64_t>(unneeded), unneeded.count());
  *data_of<int64_t>(*call->outputs[1]) = total;
}

Status run_suppress(const Call* call, const Task* task) {
  auto* counts = static_cast<int64_t*>(task->shared_scratch);
  if (task->phase == 1) {
    join_classes(call, counts);
    const float threshold = *data_of<float>(*call->inputs[2]);
    return threshold < 0 || threshold > 1 ? Status::bad_data : Status::ok;
  }
  const Range rows = state_of<Blocks>(call)[task->index];
  for (int64_t row = rows.first; row < rows.end(); ++row) counts[row] = settle_class(call, row, task->scratch);
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(suppress)(const Call* call, Schedule* schedule) {
  const Tensor& scores = *call->inputs[1];
  auto& rows = state_of<Blocks>(call) = Blocks::split(scores.rows(), task_count(scores.count() * 4, call->threads));
  schedule->run = run_suppress;
  schedule->tasks[0] = rows.count();
  schedule->tasks[1] = 1;
  schedule->scratch_bytes = KeptBoxes::bytes_for(call->dims[0]) + scores.columns() * sizeof(int64_t);
  schedule->shared_scratch_bytes = scores.rows() * sizeof(int64_t);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
