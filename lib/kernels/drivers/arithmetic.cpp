// Comparisons, and arithmetic in the inputs' own type: f32, i32, i64, u8 or boolean.
#include "lib/kernels/common/map.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

template <ExactOperation Operation, class T>
NOPAL_INLINE auto operate(Group<T> a, Group<T> b) {
  using enum ExactOperation;
  if constexpr (Operation == add) return a + b;
  if constexpr (Operation == subtract) return a - b;
  if constexpr (Operation == multiply) return a * b;
  if constexpr (Operation == divide) return a / b;
  if constexpr (Operation == min) return math::at_most(a, b);
  if constexpr (Operation == max) return math::at_least(a, b);
  if constexpr (Operation == equal) return truth_of(a == b);
  if constexpr (Operation == less) return truth_of(a < b);
  if constexpr (Operation == less_equal) return truth_of(a <= b);
  if constexpr (Operation == bit_and) return a & b;
  if constexpr (Operation == bit_or) return a | b;
  if constexpr (Operation == bit_xor) return a ^ b;
}

template <ExactOperation Operation, class T>
NOPAL_INLINE MapGroups in_type() {
  return computed(map_groups<operate<Operation, T>, T, T>);
}

// No instruction set divides vectors of integers.
template <ExactOperation Operation, class T, class Unsigned>
bool divide_groups(const Source* sources, uint8_t* output, int64_t groups) {
  for (int64_t i = 0; i < groups * group_size; ++i) {
    const auto element = [&](const Source& source) {
      return load<T>(source.first + i / group_size * source.step + i % group_size * sizeof(T));
    };
    const T a = element(sources[0]), b = element(sources[1]);
    if (b == 0) return false;
    const bool may_overflow = int64_t{b} == -1;
    const auto quotient = static_cast<T>(may_overflow ? -static_cast<Unsigned>(a) : a / b);
    auto rest = static_cast<T>(may_overflow ? 0 : a % b);
    if (Operation == ExactOperation::modulo && rest != 0 && (rest ^ b) < 0) rest += b;
    store(output + i * sizeof(T), Operation == ExactOperation::divide ? quotient : rest);
  }
  return true;
}

// Sums and products of integers are taken unsigned, so that they wrap around.
template <class T, class Wrapping>
MapGroups number_function(ExactOperation operation) {
  using enum ExactOperation;
  switch (operation) {
    case add: return in_type<add, Wrapping>();
    case subtract: return in_type<subtract, Wrapping>();
    case multiply: return in_type<multiply, Wrapping>();
    case min: return in_type<min, T>();
    case max: return in_type<max, T>();
    case equal: return in_type<equal, T>();
    case less: return in_type<less, T>();
    case less_equal: return in_type<less_equal, T>();
    default: return nullptr;
  }
}

template <class T, class Unsigned>
MapGroups integer_function(ExactOperation operation) {
  using enum ExactOperation;
  switch (operation) {
    case divide: return computed(divide_groups<divide, T, Unsigned>);
    case modulo: return computed(divide_groups<modulo, T, Unsigned>);
    case remainder: return computed(divide_groups<remainder, T, Unsigned>);
    case bit_and: return in_type<bit_and, Unsigned>();
    case bit_or: return in_type<bit_or, Unsigned>();
    case bit_xor: return in_type<bit_xor, Unsigned>();
    default: return number_function<T, Unsigned>(operation);
  }
}

// An input of the model may hold any byte for true, but a result holds 1.
template <ExactOperation Operation>
NOPAL_INLINE Group<uint8_t> operate_on_booleans(Group<uint8_t> a, Group<uint8_t> b) {
  return truth_of(operate<Operation, uint8_t>(a, b) != 0);
}

MapGroups boolean_function(ExactOperation operation) {
  using enum ExactOperation;
  switch (operation) {
    case bit_and: return computed(map_groups<operate_on_booleans<bit_and>, uint8_t, uint8_t>);
    case bit_or: return computed(map_groups<operate_on_booleans<bit_or>, uint8_t, uint8_t>);
    case bit_xor: return computed(map_groups<operate_on_booleans<bit_xor>, uint8_t, uint8_t>);
    default: return number_function<uint8_t, uint8_t>(operation);
  }
}

MapGroups arithmetic_function(ElementType element, ExactOperation operation) {
  switch (element) {
    case ElementType::f32:
      return operation == ExactOperation::divide ? in_type<ExactOperation::divide, float>()
                                                 : number_function<float, float>(operation);
    case ElementType::i32: return integer_function<int32_t, uint32_t>(operation);
    case ElementType::i64: return integer_function<int64_t, uint64_t>(operation);
    case ElementType::u8: return integer_function<uint8_t, uint8_t>(operation);
    case ElementType::boolean: return boolean_function(operation);
    default: return nullptr;
  }
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(arithmetic)(const Call* call, Schedule* schedule) {
  return Map::prepare(call, schedule,
                      arithmetic_function(call->inputs[0]->element, params_of<AxisParams>(call).operation));
}

}  // namespace nopal::kernels::NOPAL_ISA
