// A recurrent model's tensors, kept from one run of a session to the next. They stay in the arena: where the planner
// has put an output over its input nothing is copied, and otherwise the next run begins by moving it there.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/runtime/session.h"

namespace nopal::runtime {

class State {
 public:
  explicit State(Session& session) : session_(session) {}

  // Once, just after the session's own.
  [[nodiscard]] Status start();

  // The next run starts from zeros. A size that no other input gives is then at its lower bound.
  void reset() { is_fresh_ = true; }

  // In place of the session's own. Only the inputs that are not state are asked for their shapes, and are left to fill.
  [[nodiscard]] Status resize(ShapeOfInput shape_of_input);
  [[nodiscard]] Status execute();

 private:
  struct Slot {
    Tensor held;
    Buffer<std::byte> detour;  // empty unless its input lies where another slot's output does
  };

  struct Bounds {
    int64_t lower;
    int64_t upper;
  };

  const Tensor& input(size_t slot) const { return session_.input(first_input_ + slot); }
  const Tensor& output(size_t slot) const { return session_.output(first_output_ + slot); }
  std::span<const uint32_t> axes_of(size_t input) const;
  bool is_well_formed(size_t slot) const;
  bool covers_other_output(size_t slot) const;
  Bounds bounds_of(uint32_t dim, ShapeOfInput shape_of_input) const;
  Status fit(size_t slot, ShapeOfInput shape_of_input);
  void feed();

  Session& session_;
  Buffer<Slot> slots_;
  size_t first_input_ = 0;
  size_t first_output_ = 0;
  bool is_fresh_ = true;
};

}  // namespace nopal::runtime
