// One ONNX node as its lowering sees it: inputs, attributes and outputs, with the emitter's vocabulary.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/emitter.h"
#include "formats/onnx/model.h"
#include "formats/onnx/tensors.h"

namespace nopal::importer {

using Integers = std::vector<int64_t>;

class Flow;

// All that comes from the graph around the node.
struct NodeContext {
  int64_t opset = 0;
  std::vector<Value*> inputs;  // null where one is left out
  std::vector<bool> wanted;    // for each output, whether anything uses it
  Attributes attributes;       // with no references left
  ExternalFiles* files = nullptr;
  std::function<std::vector<Value*>(const OnnxGraph&, const std::vector<Value*>& arguments)> inline_graph;
  Flow* flow = nullptr;
  std::string_view type;
};

class Lowering : public Emitter {
 public:
  Lowering(Workspace& workspace, std::string name, NodeContext context);

  int64_t opset() const { return context_.opset; }
  std::string_view type() const { return context_.type; }

  size_t input_count() const { return context_.inputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && context_.inputs[index] != nullptr; }
  Value& input(size_t index = 0) const;
  Value& input_of_rank(size_t index, int lowest, int highest = max_rank) const;
  std::vector<Value*> inputs() const;
  Operand input_or(size_t index, double fallback) const;

  // An input that must be known when converting. Sizes may be symbolic.
  Sizes sizes_input(size_t index) const;
  Dim size_input(size_t index) const;
  Integers integers_input(size_t index) const;
  std::vector<float> reals_input(size_t index) const;

  // An input of sizes that may be known only at run time. See run_time_sizes.h.
  Sizes any_sizes_input(size_t index);

  // An attribute that is never asked for makes the node unsupported.
  template <class T>
  std::optional<T> attribute(std::string_view name) {
    const auto found = context_.attributes.find(name);
    if (found == context_.attributes.end()) return std::nullopt;
    asked_.insert(found->first);
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw Error("its attribute '{}' has the wrong type", name);
  }
  template <class T>
  T required(std::string_view name) {
    if (std::optional<T> value = attribute<T>(name)) return std::move(*value);
    throw Error("its attribute '{}' is missing", name);
  }
  int64_t integer(std::string_view name, int64_t fallback) { return attribute<int64_t>(name).value_or(fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, float fallback) { return attribute<float>(name).value_or(fallback); }
  int axis(int64_t fallback, int rank);
  Value& tensor(const OnnxTensor& tensor) { return load(tensor, *context_.files); }

  // A string attribute that is one of `choices`, by default the first.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);

  // A list that is an attribute before opset `since`, and an input from then on.
  std::optional<Sizes> list(std::string_view name, size_t index, int64_t since);

  // Each of these must still be asked for.
  const Attributes& attributes() const { return context_.attributes; }

  // For attributes that can't change the result of inference in float32.
  void disregard(std::initializer_list<std::string_view> names);

  // The outputs of the graph in that attribute, lowered in place.
  std::vector<Value*> inline_graph(std::string_view name, const std::vector<Value*>& arguments = {});
  Flow& flow() const { return *context_.flow; }

  // A lowering returns its first output, and sets the others.
  size_t output_count() const { return outputs_.size(); }
  bool wants(size_t index) const { return index < output_count() && context_.wanted[index]; }
  void set_output(size_t index, Value& value);

  // Checks that nothing was overlooked. Outputs that are not wanted may be null.
  std::vector<Value*> finish();

 private:
  NodeContext context_;
  std::set<std::string_view> asked_;
  std::vector<Value*> outputs_;
};

// Counted from the end if negative. These throw if an axis is out of range, or listed twice.
int resolve_axis(int64_t axis, int rank);
Axes resolve_axes(const Sizes& axes, int rank);

// A size that must not be symbolic.
int64_t fixed(Dim size);

// A stride, a count of groups or the like. Throws if it is below `lowest`, or too large for the arithmetic on it.
int small_integer(int64_t value, std::string_view what, int lowest = 1);

}  // namespace nopal::importer
