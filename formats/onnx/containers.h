// The model's own inputs and outputs that are sequences or optionals. A bundle has only tensors: NAME.0, NAME.1 and so
// on for the items of a sequence, and NAME for the element of an optional.
#pragma once

#include <string>

#include "formats/onnx/flow.h"
#include "formats/onnx/import.h"
#include "formats/onnx/model.h"

namespace nopal::importer {

// Puts tensors in the place of such inputs, and nodes that gather them. A sequence has the items that --input-shape
// names. "--input-value NAME=none" leaves either kind empty, and is taken out of the options that are returned.
ImportOptions unpack_container_inputs(OnnxGraph& graph, ImportOptions options);

// Adds an output of any kind to the workspace's graph, under the emitter's name. A sequence whose length varies becomes
// one tensor, with its items along the first axis.
void add_model_output(Emitter& n, Flow& flow, Value& value);

}  // namespace nopal::importer
