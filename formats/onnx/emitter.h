// The vocabulary in which lowerings are written. Each function adds primitives to the graph, or none where its result
// is plain from its inputs or is a small constant. Axes are never negative here.
#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

#include "formats/onnx/known_sizes.h"
#include "formats/onnx/size_ledger.h"
#include "formats/onnx/tensors.h"
#include "lib/ir/graph.h"

namespace nopal::importer {

using schema::Operation;
using schema::ReduceKind;
using Axes = std::vector<int>;

// What lasts from one ONNX node to the next.
struct Workspace {
  Graph graph;
  KnownSizes known;
  SizeLedger ledger;
  std::map<std::pair<const Value*, Axes>, Value*> transposed_weights;
  std::unordered_set<const Value*> four_bit;  // tensors of int4 or uint4, held in bytes
};

// A tensor, or a number that takes the element type of the tensor that it meets.
struct Operand {
  Operand(Value& value) : source(&value) {}   // NOLINT(google-explicit-constructor)
  Operand(double number) : source(number) {}  // NOLINT(google-explicit-constructor)

  std::variant<Value*, double> source;
};

struct Step {
  Function function;
  std::vector<Operand> operands;
};

// first, first + 1, ... up to but not including last.
Axes axes_between(int first, int last);

// The sizes of axes [first, last), or of all.
Sizes sizes_of(const Value& x, int first, int last);
Sizes sizes_of(const Value& x);

template <class T>
std::vector<T> joined(std::initializer_list<std::vector<T>> lists) {
  std::vector<T> all;
  for (const std::vector<T>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

class Emitter {
 public:
  // Every value that it makes gets that name.
  Emitter(Workspace& workspace, std::string name) : workspace_(workspace), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  Workspace& workspace() const { return workspace_; }

  Value& add(Computation computation);
  Value& add_unfolded(Computation computation) { return workspace_.graph.add(name_, std::move(computation)); }
  Value& constant(Array array);
  Value& load(const OnnxTensor& tensor, ExternalFiles& files);
  Value& number(double value, ElementType element = ElementType::f32);
  Value& value_of(const Operand& operand, ElementType element = ElementType::f32);
  std::optional<Sizes> known(const Value& value) const { return workspace_.known.of(value); }

  bool is_four_bit(const Value& value) const { return workspace_.four_bit.contains(&value); }
  Value& as_four_bit(Value& bytes);  // a copy, of which that holds

  // These give i64.
  Value& range(Dim count, Dim start = 0, int64_t step = 1);
  Value& size(Dim size);
  Value& size_list(const Sizes& sizes);

  // And these f32.
  Value& real_range(Dim count) { return cast(range(count), ElementType::f32); }
  Value& real_size(Dim count) { return cast(size(count), ElementType::f32); }

  // Float arithmetic.
  Value& chain(Value& x, const std::vector<Step>& steps);
  Value& apply(Value& x, Function function, std::vector<Operand> operands = {});
  Value& reduce(Value& x, ReduceKind kind, Axes axes);  // the axes remain, with size 1
  Value& softmax(Value& x, int axis, bool log = false);
  Value& matmul_transposed(Value& a, Value& b);

  // Exact arithmetic, on any type.
  Value& cast(Value& x, ElementType element);
  Value& exact(Operation operation, const Operand& a, const Operand& b);
  Value& select(Value& condition, const Operand& yes, const Operand& no);

  Value& reshape(Value& x, const Sizes& sizes);
  Value& with_trailing_axes(Value& x, int count);  // of size 1
  Value& without_axes(Value& x, const Axes& axes);
  Value& broadcast(Value& x, const Sizes& sizes);
  Value& transpose(Value& x, const Axes& perm);
  Value& move_axis(Value& x, int from, int to);
  Value& channels_last(Value& x) { return move_axis(x, 1, x.rank() - 1); }
  Value& channels_first(Value& x) { return move_axis(x, x.rank() - 1, 1); }

  // As move_axis(), but a constant of any size is moved now, and once however many nodes share it.
  Value& move_weights_axis(Value& weights, int from, int to);

  // Reshapes to `split`, transposes, and reshapes to `result`. Axes of size 1 don't count against the limit on rank.
  Value& rearrange(Value& x, const Sizes& split, const Axes& perm, const Sizes& result);

  Value& slice(Value& x, const Sizes& starts, const Sizes& counts, const std::vector<int>& steps = {});
  Value& slice(Value& x, int axis, Dim start, Dim count, int step = 1);
  Value& reverse(Value& x, int axis) { return slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1); }
  Value& concat(const std::vector<Value*>& pieces, int axis);
  Value& pad(Value& x, const Sizes& before, const Sizes& after, const Operand& fill);
  Value& pad(Value& x, int axis, Dim before, Dim after, const Operand& fill);
  Value& gather(Value& x, int axis, const std::vector<Value*>& indices);

 private:
  void reconcile_sizes(Computation& computation);

  Workspace& workspace_;
  std::string name_;
};

}  // namespace nopal::importer
