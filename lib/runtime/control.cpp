#include "lib/runtime/control.h"

#include <algorithm>
#include <array>
#include <cinttypes>

#include "lib/primitives/markers.h"

namespace nopal::runtime {

// The verifier has seen that the markers nest, and that those of a loop carry as many tensors as they have.
Status Control::start() {
  const auto& steps = *model_.program().steps();
  size_t marker_count = 0, tensor_count = 0;
  for (const schema::Step* step : steps) {
    if (!is_marker(step->op()->primitive_type())) continue;
    ++marker_count;
    tensor_count += step->inputs()->size() + step->outputs()->size();
  }
  NOPAL_TRY(markers_.allocate(marker_count));
  NOPAL_TRY(tensors_.allocate(tensor_count));

  std::array<Marker*, max_block_depth> open{};
  for (uint32_t number = 0, depth = 0; number < steps.size(); ++number) {
    const schema::Step& step = *steps.Get(number);
    const schema::Primitive primitive = step.op()->primitive_type();
    if (!is_marker(primitive)) continue;
    Marker& marker = markers_.take(1)[0];
    marker = {
        .primitive = primitive, .step = number, .tensors = {tensors_of(step.inputs()), tensors_of(step.outputs())}};
    if (ends_block(primitive)) {
      marker.beginning = open[--depth];
      marker.beginning->end = &marker;
    }
    if (begins_block(primitive)) open[depth++] = &marker;
    if (const schema::EndLoop* params = step.op()->primitive_as_EndLoop()) {
      marker.beginning->run = LoopRun(marker.beginning->tensors, marker.tensors, params->carried());
      marker.beginning->bound = step.dims()->Get(0);
    }
  }
  return NOPAL_OK;
}

std::span<const Tensor* const> Control::tensors_of(const flatbuffers::Vector<uint32_t>* numbers) {
  const std::span<const Tensor*> tensors = tensors_.take(numbers->size());
  std::ranges::transform(span_of(numbers), tensors.begin(),
                         [this](uint32_t number) { return &layout_.tensor(number); });
  return tensors;
}

Control::Marker* Control::marker_at(uint32_t step) const {
  Marker* found = std::ranges::lower_bound(markers_, step, {}, &Marker::step);
  return found != markers_.end() && found->step == step ? found : nullptr;
}

Status Control::follow(Marker*& marker) const {
  Marker& here = *marker;
  switch (here.primitive) {
    case schema::Primitive::If:
      if (!choose_branch(here.tensors, here.end->tensors)) marker = here.end;
      return NOPAL_OK;
    case schema::Primitive::Else: marker = here.end; [[fallthrough]];
    case schema::Primitive::EndIf: return check(here, hand_over_results(here.tensors, marker->tensors));
    case schema::Primitive::Loop: NOPAL_TRY(check(here, here.run.start())); return iterate(here, marker);
    default: NOPAL_TRY(check(here, here.beginning->run.end_iteration())); return iterate(*here.beginning, marker);
  }
}

Status Control::iterate(Marker& loop, Marker*& marker) const {
  if (!loop.run.goes_on()) {
    loop.run.finish();
    marker = loop.end;
    return NOPAL_OK;
  }
  if (const int64_t bound = layout_.dim(loop.bound); loop.run.iterations_done() >= bound) {
    const schema::Loop& params = *model_.program().steps()->Get(loop.step)->op()->primitive_as_Loop();
    return fail(NOPAL_BAD_INPUT,
                "%s: the loop goes on past its bound of %" PRId64
                " iterations; convert the model with a higher one, as in --dim %.200s=0..%" PRId64,
                model_.step_text(loop.step).c_str(), bound, flatbuffers::GetCstring(params.bound()),
                std::max<int64_t>(2 * bound, 1));
  }
  marker = &loop;
  return check(loop, loop.run.begin_iteration());
}

Status Control::check(const Marker& marker, Fault fault) const {
  if (fault == nullptr) return NOPAL_OK;
  return fail(NOPAL_DAMAGED_BUNDLE, "the bundle is damaged: %s: %s", model_.step_text(marker.step).c_str(), fault);
}

}  // namespace nopal::runtime
