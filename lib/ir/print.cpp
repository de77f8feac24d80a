#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "lib/ir/blocks.h"
#include "lib/ir/names.h"
#include "lib/ir/symbolic.h"
#include "lib/ir/text.h"
#include "lib/primitives/elements.h"

namespace nopal {
namespace {

std::string type_text(const Type& type, int64_t most_values) {
  std::string text = name_of(type.element) + to_string(type.shape);
  if (const auto& q = type.quantization; q && std::ssize(q->scales) <= most_values) {
    text += fmt::format(" quantized({}, [{}], [{}])", q->axis, fmt::join(q->scales, ", "), fmt::join(q->zeros, ", "));
  } else if (q) {
    text += fmt::format(" quantized({})", q->axis);
  }
  if (const Packing& p = type.packing)
    text += fmt::format(" packed({}, {}, {}, {})", p.block, p.depth, p.groups, p.width);
  return text;
}

std::string elements_text(const Array& array) {
  const Tensor tensor = array.tensor();
  std::vector<std::string> elements(array.count());
  for (int64_t i = 0; i < array.count(); ++i) {
    if (array.element == ElementType::f64)
      elements[i] = fmt::format("{}", load_real(tensor, i));
    else if (is_float(array.element))
      elements[i] = fmt::format("{}", static_cast<float>(load_real(tensor, i)));
    else
      elements[i] = std::to_string(load_integer(tensor, i));
  }
  return fmt::format("{}", fmt::join(elements, ", "));
}

bool is_number(const Value& value) {
  return value.is_constant() && value.rank() == 0 && value.type.element == ElementType::f32;
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string print(const Graph& graph) {
    // Inputs, then results from the last, have first call on a shared name: the last is the ONNX tensor itself.
    for (const Value* input : graph.inputs()) claim_plain_name(*input);
    for (const Node& node : std::views::reverse(graph.nodes())) {
      for (const Value* output : node.outputs()) claim_plain_name(*output);
    }
    for (const Value* input : graph.inputs()) declare_line(fmt::format("input {}", typed(*input)));
    for (const Node& node : graph.nodes()) print_node(node);
    for (const auto& [name, value] : graph.outputs()) {
      const std::string reference = refer(*value), port = "%" + quote_name(name, is_value_character);
      declare_line(fmt::format("output {}{}", reference, reference == port ? "" : " as " + port));
    }
    if (graph.state_count > 0) declare_line(fmt::format("state {}", graph.state_count));
    return text_;
  }

 private:
  void declare_line(const std::string& line) {
    if (!options_.nodes_only) text_ += line + '\n';
  }

  void declare_symbols(Dim dim) {
    const auto layer = decompose(dim);
    if (const auto* symbol = std::get_if<Symbol>(&layer); symbol != nullptr && symbols_.insert(symbol->name).second) {
      declare_line(fmt::format("dim {} {}..{}", to_string(dim), symbol->lower, symbol->upper));
    } else if (const auto* operation = std::get_if<DimOperation>(&layer)) {
      declare_symbols(operation->a);
      declare_symbols(operation->b);
    }
  }

  void claim_plain_name(const Value& value) {
    if (taken_.insert(value.name).second) names_[&value] = value.name;
  }

  std::string name_of(const Value& value) {
    if (!names_.contains(&value)) claim_plain_name(value);
    while (!names_.contains(&value)) {
      const std::string name = fmt::format("{}.{}", value.name, ++last_suffix_[value.name]);
      if (taken_.insert(name).second) names_[&value] = name;
    }
    return "%" + quote_name(names_[&value], is_value_character);
  }

  std::string typed(const Value& value) {
    for (const Dim dim : value.shape()) declare_symbols(dim);
    std::string text = name_of(value);
    const bool is_stored_as_codes =
        value.producer() != nullptr && value.producer()->computation().stored_as != ElementType::f32;
    if (!options_.nodes_only || value.type.quantization || is_stored_as_codes)
      text += ": " + type_text(value.type, options_.most_values);
    if (value.placement) text += fmt::format(" at({}, {})", value.placement->offset, value.placement->pitch);
    return text;
  }

  // Declares a constant just before its first use.
  std::string refer(const Value& value) {
    if (is_number(value)) return elements_text(value.constant());
    if (value.is_constant() && !names_.contains(&value)) {
      const bool shows_values = value.constant().count() <= options_.most_values && !value.type.packing;
      declare_line(
          fmt::format("const {}{}", typed(value), shows_values ? " = [" + elements_text(value.constant()) + "]" : ""));
    }
    return name_of(value);
  }

  std::string call(std::string_view name, const std::vector<Value*>& arguments) {
    std::string text(name);
    for (const Value* const& argument : arguments) text += (text == name ? " " : ", ") + refer(*argument);
    return text;
  }

  void print_node(const Node& node) {
    std::span<const Stage> stages = node.stages();
    std::vector<Value*> arguments = node.computation().inputs;
    std::string text;
    if (node.is<schema::Elementwise>() && !stages.empty()) {
      arguments.insert(arguments.end(), stages[0].operands.begin(), stages[0].operands.end());
      text = call(nopal::name_of(stages[0].function), arguments);
      stages = stages.subspan(1);
    } else {
      text = call(node.op().name(), arguments);
    }
    for (const Dim dim : node.dims()) declare_symbols(dim);
    if (!node.dims().empty()) text += " " + to_string(node.dims());
    if (const std::string params = node.op().params_text(); !params.empty()) text += " " + params;
    for (const Stage& stage : stages) text += " | " + call(nopal::name_of(stage.function), stage.operands);
    if (node.binding) text += " @" + node.binding->kernel;

    std::vector<std::string> results;
    for (const Value* output : node.outputs()) results.push_back(typed(*output));
    for (const Node* block = node.block(); block != nullptr; block = block->block()) text_ += "  ";
    text_ += fmt::format("{} = {}\n", fmt::join(results, ", "), text);
  }

  PrintOptions options_;
  std::string text_;
  std::set<std::string> symbols_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> last_suffix_;
};

}  // namespace

std::string to_string(const Graph& graph, const PrintOptions& options) { return Printer(options).print(graph); }

std::string to_string(const Type& type) { return type_text(type, PrintOptions().most_values); }

}  // namespace nopal
