// What the importer shares with the operators that hold graphs, sequences or optionals.
//
// Sequences and optionals end in the importer. A sequence, or an empty optional, passes from node to node as a constant
// that only stands for it. An optional that has an element is that element.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "formats/onnx/emitter.h"

namespace nopal::importer {

// Thrown on meeting a tensor that an unsupported node should have made. The cause is already on the list.
struct Lost {};

// A node can't run at the shapes that it is given. In a branch, that need not be the end.
struct Invalid : Error {
  explicit Invalid(const Error& error) : Error(error) {}
};

struct Sequence {
  // One item, or a stack of any number of them along its first axis.
  struct Part {
    Value* value;
    bool is_stack = false;
  };

  std::vector<Part> parts;
  const Value* earlier = nullptr;  // in a loop: stands for what earlier iterations have left before the parts
};

class Flow {
 public:
  std::map<std::string, std::set<std::string>> unsupported;  // for each cause, its nodes
  std::vector<std::string> notes;                            // for the user

  void note(const std::string& text);

  // Whether a loop may be lowered once more. Attempts at nested loops multiply, so a model has only so many.
  bool may_retry() { return --retries_left_ >= 0; }

  Value& hold(Emitter& n, Sequence sequence);
  Value& hold_items(Emitter& n, const std::vector<Value*>& items);
  Value& hold_nothing(Emitter& n);

  // For a loop's body: a sequence that can only be appended to.
  Value& hold_earlier_items(Emitter& n);

  const Sequence* sequence_if(const Value& value) const;
  const Sequence& sequence(const Value& value) const;  // throws for anything else
  bool is_nothing(const Value& value) const { return nothings_.contains(&value); }
  bool is_container(const Value& value) const { return sequences_.contains(&value) || is_nothing(value); }

 private:
  int64_t retries_left_ = 4096;
  std::unordered_map<const Value*, Sequence> sequences_;
  std::unordered_set<const Value*> nothings_;
};

// These throw Unsupported for a sequence that has earlier items.
Dim length_of(const Sequence& sequence);
std::vector<Value*> items_of(Emitter& n, const Sequence& sequence);  // its length must be fixed
Value& stack_of(Emitter& n, const Sequence& sequence);               // it must have items, all of one shape

// Whether items_of() serves.
bool can_list(const Sequence& sequence);

Value& entry_at(Emitter& n, Value& stack, Dim index);
Value& with_new_axis(Emitter& n, Value& x, int axis);  // of size 1

}  // namespace nopal::importer
