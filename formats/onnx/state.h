// --state: which outputs are fed back to which inputs. A graph has those after its other inputs and outputs.
#pragma once

#include <vector>

#include "formats/onnx/import.h"
#include "formats/onnx/model.h"

namespace nopal::importer {

// One pair of plain names for each input that the options select, in the inputs' order.
std::vector<StatePair> match_state(const OnnxGraph& graph, const ImportOptions& options);

// Moves the state to the end of the inputs and of the outputs. Its outputs also stay where they are if the user has
// chosen them, or if there would be no others.
void move_state_last(OnnxGraph& graph, const std::vector<StatePair>& states, bool outputs_are_chosen);

// Throws unless each output of the state can be the value of its input.
void check_state(const Graph& graph);

}  // namespace nopal::importer
