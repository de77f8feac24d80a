// Where a run goes at the markers of blocks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/primitives/blocks.h"
#include "lib/runtime/layout.h"

namespace nopal::runtime {

class Control {
 public:
  struct Marker {
    schema::Primitive primitive = schema::Primitive::NONE;
    uint32_t step = 0;
    size_t position = 0;  // for the executor to keep its own place in
    MarkerTensors tensors;
    Marker* beginning = nullptr;  // of the block that it ends
    Marker* end = nullptr;        // of the block that it begins
    LoopRun run;
    uint32_t bound = 0;  // the number of a loop's dim
  };

  Control(const Model& model, const Layout& layout) : model_(model), layout_(layout) {}

  // Once, after the layout is allocated.
  [[nodiscard]] Status start();

  // Null for a step that is no marker.
  Marker* marker_at(uint32_t step) const;

  // Does a marker's work, and moves `marker` to the one whose outputs that has produced. The run goes on after it.
  [[nodiscard]] Status follow(Marker*& marker) const;

 private:
  std::span<const Tensor* const> tensors_of(const flatbuffers::Vector<uint32_t>* numbers);
  Status iterate(Marker& loop, Marker*& marker) const;
  Status check(const Marker& marker, Fault fault) const;

  const Model& model_;
  const Layout& layout_;
  Buffer<Marker> markers_;
  Buffer<const Tensor*> tensors_;
};

}  // namespace nopal::runtime
