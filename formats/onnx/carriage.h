// How a tensor that a Loop carries crosses the markers, where its shape must be the same in every iteration. One whose
// sizes change crosses padded to its largest, and those that don't follow from the iteration's number go beside it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/onnx/emitter.h"
#include "formats/onnx/model.h"

namespace nopal::importer {

// A carried tensor's size changes in a way that this attempt at the loop doesn't allow.
struct UnsteadyShape : Unsupported {
  using Unsupported::Unsupported;
};

// What to do about a size that neither stays nor grows steadily.
enum class Unsteady { refuse, follow, assume_equal };

class Carriage {
 public:
  // --dim knows its sizes as NAME.AXIS.
  Carriage(const Value& first, std::string name) : first_(sizes_of(first)), name_(std::move(name)) {}

  // Adds the tensors that cross for x. `bound` is that of the iterations.
  void pack(Emitter& n, Value& x, Dim bound, std::vector<Value*>& crossing) const;

  // Takes them from the front of the list, after so many iterations.
  Value& unpack(Emitter& n, std::span<Value* const>& crossing, Dim iterations) const;

  // Learns from what the body made of its argument. Returns whether the loop must be lowered again.
  bool adapt(Emitter& n, const Value& argument, const Value& next, Dim number, Dim bound, Unsteady unsteady);

 private:
  struct Room {
    int64_t size = 0;
    int64_t step = 0;  // the most that an iteration adds, once it is known to add any
  };

  Sizes after(Dim iterations) const;
  bool make_room(Emitter& n, int axis, Dim next, Dim bound);
  Dim emit_own_size(Emitter& n, Value& scalar, int axis) const;
  std::string name_of(int axis) const { return name_ + "." + std::to_string(axis); }

  Sizes first_;
  std::string name_;
  Sizes growth_;  // of each size in an iteration, or empty
  bool may_grow_steadily_ = true;
  std::map<int, Room> rooms_;  // by axis
};

}  // namespace nopal::importer
