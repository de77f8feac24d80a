// Sequences and optionals, which are resolved when converting. See flow.h.
#include "formats/onnx/blocks.h"
#include "formats/onnx/flow.h"
#include "formats/onnx/operators.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

const Sequence& sequence_input(const Lowering& n) { return n.flow().sequence(n.input()); }

Value& tensor_input(const Lowering& n, size_t index) {
  if (n.flow().is_container(n.input(index))) throw Error("its input '{}' is not a tensor", n.input(index).name);
  return n.input(index);
}

// Among `count` items, of which an insertion may also name the end.
int64_t position_input(const Lowering& n, size_t index, int64_t count, int64_t highest) {
  const int64_t position = n.has_input(index) ? fixed(n.size_input(index)) : highest;
  if (position < -count || position > highest)
    throw Error("position {} is outside its sequence of {}", position, count);
  return position < 0 ? position + count : position;
}

Value& lower_sequence_empty(Lowering& n) {
  n.disregard({"dtype"});
  return n.flow().hold(n, {});
}

Value& lower_sequence_construct(Lowering& n) { return n.flow().hold_items(n, n.inputs()); }

Value& lower_sequence_length(Lowering& n) { return n.size(length_of(sequence_input(n))); }

Value& lower_sequence_insert(Lowering& n) {
  Sequence sequence = sequence_input(n);
  if (!n.has_input(2) || n.size_input(2) == length_of(sequence)) {
    sequence.parts.push_back({&tensor_input(n, 1)});
    return n.flow().hold(n, std::move(sequence));
  }
  std::vector<Value*> items = items_of(n, sequence);
  items.insert(items.begin() + position_input(n, 2, std::ssize(items), std::ssize(items)), &n.input(1));
  return n.flow().hold_items(n, items);
}

Value& lower_sequence_erase(Lowering& n) {
  std::vector<Value*> items = items_of(n, sequence_input(n));
  items.erase(items.begin() + position_input(n, 1, std::ssize(items), std::ssize(items) - 1));
  return n.flow().hold_items(n, items);
}

Value& lower_sequence_at(Lowering& n) {
  const Sequence& sequence = sequence_input(n);
  Value& position = n.reshape(tensor_input(n, 1), {});
  const Dim length = length_of(sequence);
  if (!position.is_constant() || !length.is_constant()) return n.gather(stack_of(n, sequence), 0, {&position});

  int64_t rest = position_input(n, 1, length.upper(), length.upper() - 1);
  auto part = sequence.parts.begin();
  for (; rest >= length_of({{*part}}).upper(); ++part) rest -= length_of({{*part}}).upper();
  return part->is_stack ? entry_at(n, *part->value, rest) : *part->value;
}

Value& lower_concat_from_sequence(Lowering& n) {
  const Sequence& sequence = sequence_input(n);
  if (length_of(sequence) == 0 && sequence.parts.empty()) throw Error("its sequence is empty");
  const bool adds_axis = n.flag("new_axis");
  const auto given = n.required<int64_t>("axis");

  std::vector<Value*> pieces;
  int axis = 0;
  for (const auto& [value, is_stack] : sequence.parts) {
    axis = resolve_axis(given, value->rank() - (is_stack ? 1 : 0) + (adds_axis ? 1 : 0));
    if (!is_stack) {
      pieces.push_back(adds_axis ? &with_new_axis(n, *value, axis) : value);
      continue;
    }
    Value& x = n.move_axis(*value, 0, axis);
    pieces.push_back(adds_axis ? &x
                               : &n.reshape(x, joined<Dim>({sizes_of(x, 0, axis),
                                                            {x.shape().count(axis, axis + 2)},
                                                            sizes_of(x, axis + 2, x.rank())})));
  }
  return n.concat(pieces, axis);
}

// As many pieces of that length as fit, as a stack, and then the rest.
Sequence equal_pieces(Lowering& n, Value& x, int axis, int64_t length) {
  if (length < 1) throw Error("its pieces have the length {}", length);
  const Dim count = x.shape()[axis] / length, rest = x.shape()[axis] - count * length;
  Value& whole = n.reshape(n.slice(x, axis, 0, count * length),
                           joined<Dim>({sizes_of(x, 0, axis), {count, length}, sizes_of(x, axis + 1, x.rank())}));
  Sequence pieces{{{&n.move_axis(whole, axis, 0), true}}};
  if (fixed(rest) > 0) pieces.parts.push_back({&n.slice(x, axis, count * length, rest)});
  return pieces;
}

Value& lower_split_to_sequence(Lowering& n) {
  constexpr int64_t most_separate_pieces = 64;  // each is a slice, which is often a view, where a stack needs a copy
  Value& x = n.input();
  const int axis = n.axis(0, x.rank());
  const Dim size = x.shape()[axis];
  const bool keeps_axis = n.flag("keepdims", true) || n.has_input(1);

  Sizes lengths;
  if (n.has_input(1) && n.input(1).rank() > 0) {
    lengths = n.sizes_input(1);
  } else {
    const int64_t length = n.has_input(1) ? fixed(n.size_input(1)) : 1;
    if (length < 1 || !size.is_constant() || size.upper() / length > most_separate_pieces)
      return n.flow().hold(
          n, keeps_axis ? equal_pieces(n, x, axis, length) : Sequence{{{&n.move_axis(x, axis, 0), true}}});
    for (int64_t rest = size.upper(); rest > 0; rest -= length) lengths.emplace_back(std::min(rest, length));
  }
  std::vector<Value*> items;
  Dim start = 0;
  for (const Dim length : lengths) {
    Value& piece = n.slice(x, axis, start, length);
    items.push_back(keeps_axis ? &piece : &n.without_axes(piece, {axis}));
    start = start + length;
  }
  if ((size - start).lower() > 0) throw Error("its parts don't cover axis {} of {}", axis, to_string(x.shape()));
  return n.flow().hold_items(n, items);
}

// The body's results, for those arguments in the places of the inputs that are sequences.
std::vector<Value*> map_once(Lowering& n, const std::vector<Value*>& items) {
  std::vector<Value*> arguments = n.inputs();
  auto next = items.begin();
  for (Value*& argument : arguments) {
    if (n.flow().sequence_if(*argument) != nullptr) argument = *next++;
  }
  std::vector<Value*> results = n.inline_graph("body", arguments);
  if (results.size() != n.output_count())
    throw Error("it has {} outputs, but its body has {}", n.output_count(), results.size());
  if (std::ranges::any_of(results, [&](const Value* result) { return n.flow().is_container(*result); }))
    throw Unsupported("a sequence may hold only tensors");
  return results;
}

std::vector<Sequence> map_each_item(Lowering& n, const std::vector<Sequence>& sequences) {
  std::vector<std::vector<Value*>> rows(length_of(sequences[0]).upper());
  for (const Sequence& sequence : sequences) {
    const std::vector<Value*> items = items_of(n, sequence);
    if (items.size() != rows.size()) throw Error("its sequences differ in length");
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(items[i]);
  }
  std::vector<Sequence> results(n.output_count());
  for (const std::vector<Value*>& row : rows) {
    auto next = results.begin();
    for (Value* item : map_once(n, row)) (next++)->parts.push_back({item});
  }
  return results;
}

std::vector<Sequence> map_in_loop(Lowering& n, const std::vector<Sequence>& sequences) {
  std::vector<Value*> stacks;
  for (const Sequence& sequence : sequences) stacks.push_back(&stack_of(n, sequence));
  const auto body = [&](const Iteration& iteration) { return Handover{.stacked = map_once(n, iteration.entries)}; };
  std::vector<Sequence> results;
  for (Value* stack : emit_scan(n, {}, stacks, body).stacks) results.push_back({{{stack, true}}});
  return results;
}

Value& lower_sequence_map(Lowering& n) {
  n.disregard({"body"});
  std::vector<Sequence> sequences{sequence_input(n)};
  for (size_t i = 1; i < n.input_count(); ++i) {
    if (const Sequence* other = n.flow().sequence_if(n.input(i))) sequences.push_back(*other);
  }
  const auto results = (std::ranges::all_of(sequences, can_list) ? map_each_item : map_in_loop)(n, sequences);
  for (size_t i = 1; i < results.size(); ++i) n.set_output(i, n.flow().hold(n, results[i]));
  return n.flow().hold(n, results[0]);
}

Value& lower_optional(Lowering& n) {
  n.disregard({"type"});
  return n.has_input(0) ? n.input() : n.flow().hold_nothing(n);
}

Value& lower_optional_has_element(Lowering& n) {
  return n.number(n.has_input(0) && !n.flow().is_nothing(n.input()) ? 1 : 0, ElementType::boolean);
}

Value& lower_optional_get_element(Lowering& n) {
  if (n.flow().is_nothing(n.input())) throw Error("its optional is empty");
  return n.input();
}

constexpr Operator sequence_table[] = {
    {"ConcatFromSequence", lower_concat_from_sequence, true},
    {"Optional", lower_optional, true},
    {"OptionalGetElement", lower_optional_get_element, true},
    {"OptionalHasElement", lower_optional_has_element, true},
    {"SequenceAt", lower_sequence_at, true},
    {"SequenceConstruct", lower_sequence_construct},
    {"SequenceEmpty", lower_sequence_empty},
    {"SequenceErase", lower_sequence_erase, true},
    {"SequenceInsert", lower_sequence_insert, true},
    {"SequenceLength", lower_sequence_length, true},
    {"SequenceMap", lower_sequence_map, true},
    {"SplitToSequence", lower_split_to_sequence},
};

}  // namespace

Family sequence_operators() { return sequence_table; }

}  // namespace nopal::importer
