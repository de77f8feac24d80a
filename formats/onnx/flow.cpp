#include "formats/onnx/flow.h"

#include <algorithm>
#include <utility>

#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

constexpr int64_t most_listed_items = 4096;

Value& new_stand_in(Emitter& n) { return n.constant(Array::vector(std::vector<float>())); }

}  // namespace

void Flow::note(const std::string& text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(text);
}

Value& Flow::hold(Emitter& n, Sequence sequence) {
  Value& stand_in = new_stand_in(n);
  sequences_[&stand_in] = std::move(sequence);
  return stand_in;
}

Value& Flow::hold_items(Emitter& n, const std::vector<Value*>& items) {
  Sequence held;
  for (Value* item : items) {
    if (is_container(*item)) throw Unsupported("a sequence may hold only tensors");
    held.parts.push_back({item});
  }
  return hold(n, std::move(held));
}

Value& Flow::hold_nothing(Emitter& n) {
  Value& stand_in = new_stand_in(n);
  nothings_.insert(&stand_in);
  return stand_in;
}

Value& Flow::hold_earlier_items(Emitter& n) {
  Value& stand_in = new_stand_in(n);
  sequences_[&stand_in] = {.earlier = &stand_in};
  return stand_in;
}

const Sequence* Flow::sequence_if(const Value& value) const {
  const auto found = sequences_.find(&value);
  return found != sequences_.end() ? &found->second : nullptr;
}

const Sequence& Flow::sequence(const Value& value) const {
  if (const Sequence* found = sequence_if(value)) return *found;
  throw Error("its input '{}' is not a sequence", value.name);
}

Dim length_of(const Sequence& sequence) {
  if (sequence.earlier != nullptr)
    throw Unsupported(
        "a loop whose iterations aren't known when converting can only append to a sequence that it carries");
  Dim length = 0;
  for (const auto& [value, is_stack] : sequence.parts) length = length + (is_stack ? value->shape()[0] : 1);
  return length;
}

bool can_list(const Sequence& sequence) {
  const auto is_short = [](const Sequence::Part& part) {
    return !part.is_stack ||
           (part.value->shape()[0].is_constant() && part.value->shape()[0].upper() <= most_listed_items);
  };
  return sequence.earlier == nullptr && std::ranges::all_of(sequence.parts, is_short);
}

std::vector<Value*> items_of(Emitter& n, const Sequence& sequence) {
  if (!can_list(sequence)) {
    throw Unsupported("a sequence's length must be fixed here, and at most {}, but is {}", most_listed_items,
                      to_string(length_of(sequence)));
  }
  std::vector<Value*> items;
  for (const auto& [value, is_stack] : sequence.parts) {
    if (!is_stack) items.push_back(value);
    for (int64_t i = 0; is_stack && i < value->shape()[0].upper(); ++i) items.push_back(&entry_at(n, *value, i));
  }
  return items;
}

Value& stack_of(Emitter& n, const Sequence& sequence) {
  if (length_of(sequence) == 0 && sequence.parts.empty()) throw Error("its sequence is empty");
  std::vector<Value*> stacks;
  for (const auto& [value, is_stack] : sequence.parts) {
    const Value &stack = *stacks.emplace_back(is_stack ? value : &with_new_axis(n, *value, 0)), &first = *stacks[0];
    if (sizes_of(stack, 1, stack.rank()) != sizes_of(first, 1, first.rank()))
      throw Unsupported("a sequence's items must all have one shape here");
  }
  return n.concat(stacks, 0);
}

Value& entry_at(Emitter& n, Value& stack, Dim index) { return n.without_axes(n.slice(stack, 0, index, 1), {0}); }

Value& with_new_axis(Emitter& n, Value& x, int axis) {
  return n.reshape(x, joined<Dim>({sizes_of(x, 0, axis), {1}, sizes_of(x, axis, x.rank())}));
}

}  // namespace nopal::importer
