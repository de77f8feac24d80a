// Symbolic sizes that differ, as h and 2*(h/2) do across a U-Net, may be equal for the inputs that the model is meant
// for, and so may a symbolic and a fixed one. Where they meet, a broadcast or a reshape gives them one spelling, and
// fails at run time if they are not.
#include "formats/onnx/emitter.h"
#include "lib/ir/interpret.h"

namespace nopal::importer {
namespace {

using InputSlots = std::vector<Value**>;

InputSlots own_inputs_from(Computation& computation, size_t first) {
  InputSlots slots;
  for (size_t i = first; i < computation.inputs.size(); ++i) slots.push_back(&computation.inputs[i]);
  return slots;
}

bool is_better_spelling(Dim size, Dim other) {
  return !other.is_constant() && (size.is_constant() || (other.upper() <= 1 && size.upper() > 1));
}

// The axes are matched from the last, and `is_free` says of an axis, so counted, and a size that it need not agree.
template <class IsFree>
void agree_by_broadcast(Emitter& n, const InputSlots& inputs, IsFree is_free) {
  std::array<std::optional<Dim>, max_rank> agreed;
  for (Value** input : inputs) {
    for (int back = 0, rank = (*input)->rank(); back < rank; ++back) {
      const Dim size = (*input)->shape()[rank - 1 - back];
      std::optional<Dim>& best = agreed[back];
      if (!is_free(back, size) && (!best || is_better_spelling(size, *best))) best = size;
    }
  }
  for (Value** input : inputs) {
    Sizes sizes = sizes_of(**input);
    for (int back = 0, rank = (*input)->rank(); back < rank; ++back) {
      Dim& size = sizes[rank - 1 - back];
      if (!size.is_constant() && !is_free(back, size)) size = agreed[back].value_or(size);
    }
    *input = &n.broadcast(**input, sizes);
  }
}

// An axis that is summed over is never broadcast.
void agree_on_terms(Emitter& n, Value*& x, Dim terms) {
  if (x->rank() == 0 || x->shape().back().is_constant()) return;
  x = &n.reshape(*x, joined<Dim>({sizes_of(*x, 0, x->rank() - 1), {terms}}));
}

void agree_on_updates(Emitter& n, Computation& scatter) {
  std::vector<Value*> others = scatter.inputs;
  others.erase(others.begin() + 1);
  const Shape selected =
      infer_types({schema::GatherT{.axis = scatter.op.get<schema::Scatter>().axis}, others})[0].shape;
  Value*& updates = scatter.inputs[1];
  if (updates->rank() == selected.rank() && !(updates->shape().is_constant() && selected.is_constant())) {
    updates = &n.broadcast(*updates, {selected.begin(), selected.end()});
  }
}

}  // namespace

void Emitter::reconcile_sizes(Computation& computation) {
  const Op& op = computation.op;
  std::vector<Value*>& inputs = computation.inputs;
  const auto is_one = [](int /*back*/, Dim size) { return size == 1; };
  if (op.is<schema::Elementwise>() || op.is<schema::Arithmetic>() || op.is<schema::Select>()) {
    InputSlots slots = own_inputs_from(computation, 0);
    for (Stage& stage : computation.stages) {
      for (Value*& operand : stage.operands) slots.push_back(&operand);
    }
    agree_by_broadcast(*this, slots, is_one);
  } else if (op.is<schema::Concat>()) {
    const int joined_back = inputs[0]->rank() - 1 - op.get<schema::Concat>().axis;
    agree_by_broadcast(*this, own_inputs_from(computation, 0), [&](int back, Dim) { return back == joined_back; });
  } else if (op.is<schema::Gather>()) {
    agree_by_broadcast(*this, own_inputs_from(computation, 1), is_one);
  } else if (op.is<schema::Scatter>()) {
    agree_by_broadcast(*this, own_inputs_from(computation, 2), is_one);
    agree_on_updates(*this, computation);
  } else if (op.is<schema::Conv>() && inputs[1]->rank() > 0) {
    agree_on_terms(*this, inputs[0], inputs[1]->shape().back() * op.get<schema::Conv>().groups);
  } else if (op.is<schema::Matmul>() && inputs[0]->rank() > 0 && inputs[1]->rank() > 0) {
    agree_on_terms(*this, inputs[0], inputs[1]->shape().back());
    agree_on_terms(*this, inputs[1], inputs[0]->shape().back());
    agree_by_broadcast(*this, {inputs.data(), &inputs[1]}, [](int back, Dim size) { return back < 2 || size == 1; });
  }
}

}  // namespace nopal::importer
