#include "lib/primitives/indexing.h"

namespace nopal::primitives {
namespace {

Fault infer_gather(const Inference& step) {
  step.outputs[0].element = step.inputs[0].element;
  return infer_indexed(step.inputs[0].shape, step.params<schema::Gather>().axis(), step.inputs.subspan(1),
                       step.outputs[0].shape);
}

Fault evaluate_gather(const Evaluation& step) {
  const IndexedBlocks blocks(*step.inputs[0], step.params<schema::Gather>().axis(), step.inputs.subspan(1),
                             *step.outputs[0]);
  return blocks.for_each([](const Tensor& from, const Tensor& to) -> Fault {
    copy_elements(from, to);
    return nullptr;
  });
}

}  // namespace

const Definition gather{
    .infer = infer_gather, .evaluate = evaluate_gather, .least_inputs = 2, .most_inputs = 1 + max_rank};

}  // namespace nopal::primitives
