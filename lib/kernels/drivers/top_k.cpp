// The positions of the k largest or smallest in each row of f32, i32 or i64; with k = 1, ArgMax and ArgMin.
#include "lib/kernels/common/base.h"
#include "lib/kernels/walk_params.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// Integers in the order of the elements. NaN comes after every number, and the two zeros are equal.
NOPAL_INLINE int64_t rank_of(float x) {
  const int32_t bits = math::to_bits(x), size = bits & INT32_MAX;
  if (size > 0x7f800000) return INT32_MAX;
  return bits < 0 ? -size : size;
}
NOPAL_INLINE int64_t rank_of(int32_t x) { return x; }
NOPAL_INLINE int64_t rank_of(int64_t x) { return x; }

struct Candidate {
  int64_t rank, position;

  bool is_worse_than(const Candidate& other) const {
    return rank < other.rank || (rank == other.rank && position > other.position);
  }
};

// In a heap with the worst on top, puts the candidate at `slot` or below it.
void sift_down(Candidate* heap, int64_t count, int64_t slot, Candidate candidate) {
  for (int64_t child = 2 * slot + 1; child < count; slot = child, child = 2 * slot + 1) {
    if (child + 1 < count && heap[child + 1].is_worse_than(heap[child])) ++child;
    if (!heap[child].is_worse_than(candidate)) break;
    heap[slot] = heap[child];
  }
  heap[slot] = candidate;
}

// `flip` is all ones to find the smallest.
template <class T>
void choose_in_row(const T* x, int64_t length, int64_t flip, Candidate* heap, int64_t* y, int64_t k) {
  for (int64_t i = k - 1; i >= 0; --i) sift_down(heap, k, i, {rank_of(x[i]) ^ flip, i});
  for (int64_t i = k; i < length; ++i) {
    if (const int64_t rank = rank_of(x[i]) ^ flip; rank > heap[0].rank) sift_down(heap, k, 0, {rank, i});
  }
  for (int64_t left = k - 1; left >= 0; --left) {
    y[left] = heap[0].position;
    sift_down(heap, left, 0, heap[left]);
  }
}

// With no branch on the data, which for a pixel's few classes would often be mispredicted.
template <class T>
int64_t best_in_row(const T* x, int64_t length, int64_t flip) {
  int64_t best = INT64_MIN, position = 0;
  for (int64_t i = 0; i < length; ++i) {
    const int64_t rank = rank_of(x[i]) ^ flip;
    position = __builtin_unpredictable(rank > best) ? i : position;
    best = larger(rank, best);
  }
  return position;
}

template <class T>
Status run_top_k(const Call* call, const Task* task) {
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  const int64_t flip = params_of<TopKParams>(call).smallest != 0 ? -1 : 0;
  const Range rows = state_of<Blocks>(call)[task->index];
  for (int64_t row = rows.first; row < rows.end(); ++row) {
    const T* from = data_of<T>(x) + row * x.pitch();
    int64_t* to = data_of<int64_t>(y) + row * y.pitch();
    if (y.columns() == 1)
      *to = best_in_row(from, x.columns(), flip);
    else
      choose_in_row(from, x.columns(), flip, static_cast<Candidate*>(task->scratch), to, y.columns());
  }
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(top_k)(const Call* call, Schedule* schedule) {
  const Tensor &x = *call->inputs[0], &y = *call->outputs[0];
  if (x.element == ElementType::f32)
    schedule->run = run_top_k<float>;
  else
    schedule->run = x.element == ElementType::i32 ? run_top_k<int32_t> : run_top_k<int64_t>;
  if (y.count() == 0) return Status::ok;
  auto& rows = state_of<Blocks>(call) = Blocks::split(y.rows(), task_count(x.count() * 3, call->threads));
  schedule->scratch_bytes = y.columns() * sizeof(Candidate);
  schedule->tasks[0] = rows.count();
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
