#include "lib/runtime/verify_blocks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "lib/primitives/markers.h"
#include "lib/runtime/model.h"

namespace nopal::runtime {
namespace {

Fault check_loop_ends(const schema::Step& loop, const schema::Step& end) {
  const schema::Loop* first = loop.op()->primitive_as_Loop();
  const schema::EndLoop* last = end.op()->primitive_as_EndLoop();
  if (first == nullptr || last == nullptr || first->carried() != last->carried() || last->carried() < 0)
    return "carries other tensors than its loop";
  for (const schema::Step* step : {&loop, &end}) {
    const size_t outputs = step->outputs()->size();
    if (std::cmp_less_equal(outputs, last->carried()) || step->inputs()->size() != outputs + 1)
      return "lacks tensors that its loop carries";
  }
  const bool has_one_bound =
      span_of(end.dims()).size() == 1 && std::ranges::equal(span_of(loop.dims()), span_of(end.dims()));
  return has_one_bound ? nullptr : "has another bound than its loop";
}

class BlockVerifier {
 public:
  explicit BlockVerifier(const schema::Bundle& bundle) : bundle_(bundle), steps_(*bundle.program()->steps()) {}

  Status verify() {
    NOPAL_TRY(is_hidden_.allocate(bundle_.program()->tensors()->size()));
    for (uint32_t step = 0; step < steps_.size(); ++step) {
      if (const Fault fault = check(step))
        return fail(NOPAL_DAMAGED_BUNDLE, "the bundle is damaged: its step %u %s", step, fault);
    }
    if (depth_ > 0) return fail(NOPAL_DAMAGED_BUNDLE, "the bundle is damaged: a block has no end");
    for (const schema::Port* port : *bundle_.program()->outputs()) {
      if (is_hidden_[port->tensor()])
        return fail(NOPAL_DAMAGED_BUNDLE, "the bundle is damaged: an output is in a block");
    }
    return NOPAL_OK;
  }

 private:
  Fault check(uint32_t number) {
    const schema::Step& step = *steps_.Get(number);
    const schema::Primitive primitive = step.op()->primitive_type();
    if (std::ranges::any_of(span_of(step.inputs()), [this](uint32_t input) { return is_hidden_[input]; }))
      return "reads a tensor of a block that has ended";
    if (!is_marker(primitive)) return nullptr;
    for (const schema::Plan* plan : *bundle_.plans()) {
      if (binding_of(*plan, number) != nullptr) return "is a marker, but has a kernel";
    }
    if (const Fault fault = ends_block(primitive) ? end_block(number) : nullptr) return fault;
    if (!begins_block(primitive)) return nullptr;
    if (depth_ == open_.size()) return "nests blocks too deep";
    open_[depth_++] = number;
    return nullptr;
  }

  Fault end_block(uint32_t number) {
    if (depth_ == 0) return "ends no block";
    const uint32_t first = open_[--depth_];
    const schema::Step &beginning = *steps_.Get(first), &end = *steps_.Get(number);
    if (end.op()->primitive_type() != ending_of(beginning.op()->primitive_type()) || end.inputs()->size() == 0 ||
        end.inputs()->Get(0) != beginning.outputs()->Get(0)) {
      return "ends another block than the innermost";
    }
    for (uint32_t step = first; step < number; ++step) {
      for (const uint32_t output : span_of(steps_.Get(step)->outputs())) is_hidden_[output] = true;
    }
    return end.op()->primitive_type() == schema::Primitive::EndLoop ? check_loop_ends(beginning, end) : nullptr;
  }

  const schema::Bundle& bundle_;
  const flatbuffers::Vector<flatbuffers::Offset<schema::Step>>& steps_;
  Buffer<bool> is_hidden_;                        // for each tensor
  std::array<uint32_t, max_block_depth> open_{};  // the steps that began the blocks around this one
  size_t depth_ = 0;
};

}  // namespace

Status verify_blocks(const schema::Bundle& bundle) { return BlockVerifier(bundle).verify(); }

}  // namespace nopal::runtime
