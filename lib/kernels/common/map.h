// What arithmetic, select and cast share: a function of up to three broadcast inputs of any types. Broadcasting and the
// ends of rows are dealt with here, so that each combination of function and types costs only one short loop.
#pragma once

#include "lib/kernels/common/copy_bytes.h"
#include "lib/kernels/common/shuffle.h"
#include "lib/kernels/common/walk.h"

namespace nopal::kernels::NOPAL_ISA {

inline constexpr int64_t group_size = 16;

template <class T>
using Group = Vector<T, group_size>;

template <class To, class From>
NOPAL_INLINE Group<To> converted(From group) {
  return __builtin_convertvector(group, Group<To>);
}

// The result of a comparison, as booleans.
template <class Mask>
NOPAL_INLINE Group<uint8_t> truth_of(Mask mask) {
  return converted<uint8_t>(mask) & 1;
}

// Where an input's groups are. One that is broadcast has a step of 0.
struct Source {
  const uint8_t* first;
  int64_t step;

  template <class T>
  NOPAL_INLINE Group<T> group(int64_t number) const {
    return load<Group<T>>(first + number * step);
  }
};

// Returns false for inputs that have no result. The output lies apart from the inputs.
using MapGroups = bool (*)(const Source* sources, uint8_t* output, int64_t groups);

template <auto function, class... Inputs>
bool map_groups(const Source* __restrict sources, uint8_t* __restrict output, int64_t groups) {
  for (int64_t i = 0; i < groups; ++i) {
    const auto result = [&]<int... Number>(Sequence<int, Number...>) __attribute__((always_inline)) {
      return function(sources[Number].template group<Inputs>(i)...);
    }(Indices<sizeof...(Inputs)>());
    store(output + i * sizeof result, result);
  }
  return true;
}

class Map {
 public:
  static Status prepare(const Call* call, Schedule* schedule, MapGroups function) {
    const Tensor& y = *call->outputs[0];
    Map& map = walk_state_of<Map>(call) = {};
    map.function_ = function;
    map.inputs_ = call->input_count;
    const auto tensor = [&](int number) -> const Tensor& { return number < map.inputs_ ? *call->inputs[number] : y; };
    for (int i = 0; i <= output; ++i) {
      map.data_[i] = data_of<uint8_t>(tensor(i));
      map.bytes_[i] = size_of(tensor(i).element);
    }
    for (int axis = y.rank - 1; axis >= 0; --axis) {
      Offsets strides{};
      for (int i = 0; i <= output; ++i) strides[i] = byte_stride(tensor(i), axis, y.rank);
      const bool has_gaps = __builtin_reduce_or(strides > map.bytes_) != 0;
      if (has_gaps && !map.walk_.has_axes()) map.walk_.push(1, map.bytes_);
      map.walk_.add_outer(y.shape[axis], strides);
    }
    map.parts_ = Blocks::split(y.count(), task_count(y.count() / 4, call->threads), alignment);
    schedule->run = run;
    schedule->tasks[0] = map.parts_.count();
    return function != nullptr ? Status::ok : Status::unsupported;
  }

 private:
  static constexpr int output = 3;  // its number among the tensors
  using Offsets = Walk<output + 1>::Offsets;
  using Spare = uint8_t[group_size * sizeof(int64_t)];

  static Status run(const Call* call, const Task* task) {
    const Map& map = walk_state_of<Map>(call);
    return map.walk_.for_each_run(map.parts_[task->index],
                                  [&](const Offsets& at, int64_t count) { return map.run_row(at, count); });
  }

  static void repeat(Spare& spare, const uint8_t* element, int64_t bytes) {
    with_word(bytes, [&]<class Word>(Word) { store(spare, Group<Word>{} + load<Word>(element)); });
  }

  // A row that is shorter than a group is filled up with its first element. A longer one ends with a group that
  // overlaps the one before it.
  bool run_row(const Offsets& at, int64_t count) const {
    alignas(alignment) Spare spares[output + 1];
    Source sources[output];
    for (int i = 0; i < inputs_; ++i) {
      const bool moves = walk_.steps()[i] != 0;
      sources[i] = {data_[i] + at[i], moves ? group_size * bytes_[i] : 0};
      if (moves && count >= group_size) continue;
      repeat(spares[i], sources[i].first, bytes_[i]);
      if (moves) copy_bytes(spares[i], sources[i].first, count * bytes_[i]);
      sources[i].first = spares[i];
    }
    uint8_t* row = data_[output] + at[output];
    if (count < group_size) {
      if (!function_(sources, spares[output], 1)) return false;
      copy_bytes(row, spares[output], count * bytes_[output]);
      return true;
    }
    if (!function_(sources, row, count / group_size)) return false;
    if (count % group_size == 0) return true;
    for (int i = 0; i < inputs_; ++i) sources[i].first += (count - group_size) * walk_.steps()[i];
    return function_(sources, row + (count - group_size) * bytes_[output], 1);
  }

  Walk<output + 1> walk_;
  Offsets bytes_{};  // of an element
  uint8_t* data_[output + 1] = {};
  Blocks parts_;
  MapGroups function_ = nullptr;
  int inputs_ = 0;
};

}  // namespace nopal::kernels::NOPAL_ISA
