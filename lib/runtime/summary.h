// What the C API tells of a model, in the structs that it returns.
#pragma once

#include "lib/runtime/buffer.h"
#include "lib/runtime/model.h"
#include "lib/runtime/nopal.h"

namespace nopal::runtime {

// Its texts point into the model.
struct Summary {
  nopal_model_info info{};
  Buffer<nopal_port> inputs;
  Buffer<nopal_port> outputs;
  Buffer<nopal_port> states;
  Buffer<nopal_step> steps;
  Buffer<nopal_property> metadata;
  Buffer<nopal_property> provenance;
};

[[nodiscard]] Status summarize(const Model& model, Summary& summary);

}  // namespace nopal::runtime
