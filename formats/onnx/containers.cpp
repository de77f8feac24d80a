#include "formats/onnx/containers.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace nopal::importer {
namespace {

std::string item_name(const std::string& sequence, size_t index) { return fmt::format("{}.{}", sequence, index); }

std::vector<std::string> given_items(const OnnxValue& sequence, const ImportOptions& options) {
  std::vector<std::string> items;
  while (std::ranges::count(options.input_shapes, item_name(sequence.name, items.size()), &InputShape::name) > 0)
    items.push_back(item_name(sequence.name, items.size()));
  if (!items.empty()) return items;
  throw Error("input '{}': it is a sequence, and a bundle takes its items as separate tensors", sequence.name)
      .advise(
          "give each one's shape, as in --input-shape {0}.0:3x224x224 --input-shape {0}.1:3x112x112, or leave it empty "
          "with --input-value {0}=none",
          sequence.name);
}

}  // namespace

ImportOptions unpack_container_inputs(OnnxGraph& graph, ImportOptions options) {
  for (OnnxValue& input : std::exchange(graph.inputs, {})) {
    const bool is_optional = input.kind.starts_with("optional"), is_sequence = input.kind.ends_with("sequence");
    if ((is_optional || is_sequence) && std::erase(options.input_values, InputValue{input.name, {"none"}}) > 0) {
      graph.nodes.push_back({.type = is_optional ? "Optional" : "SequenceEmpty", .outputs = {input.name}});
    } else if (is_sequence) {
      const std::vector<std::string> items = given_items(input, options);
      for (const std::string& item : items) graph.inputs.push_back({item, "tensor", input.data_type});
      graph.nodes.push_back({.type = "SequenceConstruct", .inputs = items, .outputs = {input.name}});
    } else {
      if (is_optional) input.kind = "tensor";
      graph.inputs.push_back(std::move(input));
    }
  }
  return options;
}

void add_model_output(Emitter& n, Flow& flow, Value& value) try {
  Graph& graph = n.workspace().graph;
  const Sequence* sequence = flow.sequence_if(value);
  if (!flow.is_container(value)) {
    graph.add_output(n.name(), value);
  } else if (sequence == nullptr || sequence->parts.empty()) {
    flow.note(fmt::format("output '{}' is empty, so it is left out", n.name()));
  } else if (can_list(*sequence)) {
    const std::vector<Value*> items = items_of(n, *sequence);
    for (size_t i = 0; i < items.size(); ++i) graph.add_output(item_name(n.name(), i), *items[i]);
    flow.note(fmt::format("output '{0}' is a sequence, so each of its {1} items is an output, from '{0}.0' on",
                          n.name(), items.size()));
  } else {
    graph.add_output(n.name(), stack_of(n, *sequence));
    flow.note(fmt::format("output '{}' is a sequence, and has its items along its first axis", n.name()));
  }
} catch (const Error& error) {
  throw error.within(fmt::format("output '{}'", n.name())).advise("export the model with tensors for outputs");
}

}  // namespace nopal::importer
