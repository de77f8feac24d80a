#include "formats/onnx/carriage.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/onnx/blocks.h"
#include "lib/ir/set_sizes.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

// Empty unless some size surely grows, and none may shrink.
Sizes growth_between(const Sizes& first, const Value& next) {
  Sizes growth;
  for (int axis = 0; axis < next.rank(); ++axis) growth.push_back(next.shape()[axis] - first[axis]);
  const bool grows = std::ranges::all_of(growth, [](Dim step) { return step == 0 || step.lower() > 0; });
  return grows && first != sizes_of(next) ? growth : Sizes();
}

// Otherwise they are more likely two spellings of one size, which the loop's end checks at run time.
bool may_really_differ(const Graph& graph, Dim before, Dim after) {
  const Dim excess = after - before;
  return excess != 0 && (excess.lower() >= 0 || excess.upper() <= 0 || follows_data(graph, after));
}

}  // namespace

Sizes Carriage::after(Dim iterations) const {
  Sizes sizes = first_;
  for (size_t axis = 0; axis < growth_.size(); ++axis) sizes[axis] = sizes[axis] + growth_[axis] * iterations;
  return sizes;
}

Dim Carriage::emit_own_size(Emitter& n, Value& scalar, int axis) const {
  return emit_size(n, scalar, name_of(axis), 0, rooms_.at(axis).size);
}

void Carriage::pack(Emitter& n, Value& x, Dim bound, std::vector<Value*>& crossing) const {
  if (growth_.empty() && rooms_.empty()) return crossing.push_back(&x);
  Sizes sizes = sizes_of(x), amounts(sizes.size(), 0);
  const Sizes largest = after(bound);
  for (size_t axis = 0; axis < growth_.size(); ++axis) {
    if (growth_[axis] != 0) amounts[axis] = largest[axis].upper() - sizes[axis];
  }
  for (const auto& [axis, room] : rooms_) {
    Value& size = n.size(sizes[axis]);
    crossing.push_back(&size);
    if (sizes[axis].upper() > room.size) sizes[axis] = emit_own_size(n, size, axis);  // fails a run that passes it
    amounts[axis] = room.size - sizes[axis];
  }
  const Sizes zeros(sizes.size(), 0);
  crossing.push_back(&n.pad(n.slice(x, zeros, sizes), zeros, amounts, 0));
}

Value& Carriage::unpack(Emitter& n, std::span<Value* const>& crossing, Dim iterations) const {
  const auto take = [&]() -> Value& { return *std::exchange(crossing, crossing.subspan(1)).front(); };
  Sizes sizes = after(iterations);
  for (const auto& [axis, room] : rooms_) sizes[axis] = emit_own_size(n, take(), axis);
  return unpadded(n, take(), sizes);
}

bool Carriage::adapt(Emitter& n, const Value& argument, const Value& next, Dim number, Dim bound, Unsteady unsteady) {
  if (next.rank() != argument.rank()) return false;  // which the loop's end refuses
  const auto refusal = [&] {
    return UnsteadyShape("a tensor that it carries changes its shape from {}, and not by a steady growth",
                         to_string(first_));
  };
  if (std::exchange(may_grow_steadily_, false)) {
    growth_ = growth_between(first_, next);
    if (!growth_.empty()) return true;
  }
  if (!growth_.empty()) {
    if (sizes_of(next) == after(number + 1)) return false;
    if (unsteady != Unsteady::follow) throw refusal();
    growth_.clear();
    return true;
  }
  bool has_changed = false;
  for (int axis = 0; axis < next.rank() && unsteady != Unsteady::assume_equal; ++axis) {
    const Dim size = next.shape()[axis];
    if (!rooms_.contains(axis) && !may_really_differ(n.workspace().graph, argument.shape()[axis], size)) continue;
    if (unsteady == Unsteady::refuse) throw refusal();
    has_changed |= make_room(n, axis, size, bound);
  }
  return has_changed;
}

// The first guess is that the size stays within the bounds that it has had. If the body then goes past those, there is
// room for it to do so in every iteration.
bool Carriage::make_room(Emitter& n, int axis, Dim next, Dim bound) {
  const std::optional<Symbol> given = n.workspace().ledger.given(name_of(axis));
  const int64_t first = first_[axis].upper();
  if (rooms_.try_emplace(axis, Room{given ? given->upper : std::max(first, next.upper())}).second) return true;
  Room& room = rooms_.at(axis);
  const int64_t step = next.upper() - room.size;
  if (given || step <= room.step) return false;
  if (room.step > 0) throw UnsteadyShape("a tensor that it carries grows ever faster from {}", to_string(first_));
  room = {(bound * step + room.size).upper(), step};
  return true;
}

}  // namespace nopal::importer
