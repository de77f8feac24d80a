#include "formats/onnx/state.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "lib/ir/text.h"
#include "lib/support/suggest.h"

namespace nopal {
namespace importer {
namespace {

using StarTexts = std::vector<std::string_view>;

// What each star stands for, which is as little as it can. The first place for each piece is never a worse one.
std::optional<StarTexts> match_stars(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos || !name.starts_with(pattern.substr(0, star))) return std::nullopt;
  name.remove_prefix(star);
  StarTexts texts;
  while (star != std::string_view::npos) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    const std::string_view piece = pattern.substr(0, star);
    const bool is_last = star == std::string_view::npos;
    const size_t at = is_last ? name.rfind(piece) : name.find(piece);
    if (at == std::string_view::npos || (is_last && !name.ends_with(piece))) return std::nullopt;
    texts.push_back(name.substr(0, at));
    name.remove_prefix(at + piece.size());
  }
  return texts;
}

std::string fill_stars(std::string_view pattern, const StarTexts& texts) {
  std::string name;
  auto next = texts.begin();
  for (const char letter : pattern) name += letter == '*' ? *next++ : std::string_view(&letter, 1);
  return name;
}

std::vector<std::string> port_names(const std::vector<OnnxValue>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &OnnxValue::name);
  return names;
}

// A name that itself holds a star is no pattern. Outputs whose input doesn't exist are passed over if others have one,
// so that `*=*_in` works.
std::vector<StatePair> expand(const StatePair& pattern, const std::vector<std::string>& outputs,
                              const std::vector<std::string>& inputs) {
  const auto failure = [&](const char* kind, const std::string& name, const std::vector<std::string>& choices) {
    return Error("--state {}={}: the model has no {} '{}'", pattern.output, pattern.input, kind, name)
        .advise("write it as OUTPUT=INPUT; {}", suggest(name, choices));
  };
  std::vector<StatePair> pairs;
  if (std::ranges::count(outputs, pattern.output) > 0) {
    pairs.push_back(pattern);
  } else if (std::ranges::count(pattern.output, '*') != std::ranges::count(pattern.input, '*')) {
    throw Error("--state {}={}: the two sides have unlike numbers of stars", pattern.output, pattern.input)
        .advise("write it as in --state 'present.*=past.*'");
  } else {
    for (const std::string& output : outputs) {
      if (const auto texts = match_stars(pattern.output, output)) {
        pairs.push_back({output, fill_stars(pattern.input, *texts)});
      }
    }
  }
  if (pairs.empty()) throw failure("output", pattern.output, outputs);
  const std::string first_input = pairs[0].input;
  const std::set<std::string_view> known(inputs.begin(), inputs.end());
  std::erase_if(pairs, [&](const StatePair& pair) { return !known.contains(pair.input); });
  if (pairs.empty()) throw failure("input", first_input, inputs);
  return pairs;
}

bool can_feed(const Type& output, const Type& input) {
  const auto can_equal = [](Dim a, Dim b) { return a.lower() <= b.upper() && b.lower() <= a.upper(); };
  return output.element == input.element && std::ranges::equal(output.shape, input.shape, can_equal);
}

}  // namespace

std::vector<StatePair> match_state(const OnnxGraph& graph, const ImportOptions& options) {
  const std::vector<std::string> outputs = port_names(graph.outputs), inputs = port_names(graph.inputs);
  std::map<std::string, std::string> output_for;
  for (const StatePair& pattern : options.states) {
    for (const auto& [output, input] : expand(pattern, outputs, inputs)) {
      if (std::ranges::count(options.input_values, input, &InputValue::name) > 0) {
        throw Error("--state and --input-value both give input '{}'", input).advise("choose one");
      }
      const std::string& earlier = output_for.try_emplace(input, output).first->second;
      if (earlier == output) continue;
      throw Error("--state feeds both '{}' and '{}' to input '{}'", earlier, output, input).advise("choose one");
    }
  }
  std::vector<StatePair> states;
  for (const std::string& input : inputs) {
    if (output_for.contains(input)) states.push_back({output_for.at(input), input});
  }
  return states;
}

void move_state_last(OnnxGraph& graph, const std::vector<StatePair>& states, bool outputs_are_chosen) {
  std::set<std::string_view> inputs, outputs;
  for (const auto& [output, input] : states) {
    outputs.insert(output);
    inputs.insert(input);
  }
  const auto is_result = [&](const OnnxValue& output) { return !outputs.contains(output.name); };
  if (!outputs_are_chosen && std::ranges::any_of(graph.outputs, is_result)) {
    std::erase_if(graph.outputs, std::not_fn(is_result));
  }
  for (const StatePair& state : states) graph.outputs.push_back({state.output});
  std::vector<OnnxValue> fed;
  const auto is_fed = [&](const OnnxValue& input) { return inputs.contains(input.name); };
  std::ranges::copy_if(graph.inputs, std::back_inserter(fed), is_fed);
  std::erase_if(graph.inputs, is_fed);
  graph.inputs.insert(graph.inputs.end(), fed.begin(), fed.end());
}

void check_state(const Graph& graph) {
  for (size_t from_end = graph.state_count; from_end > 0; --from_end) {
    const Value& input = *graph.inputs()[graph.inputs().size() - from_end];
    const Output& output = graph.outputs()[graph.outputs().size() - from_end];
    if (can_feed(output.value->type, input.type)) continue;
    throw Error("--state: output '{}' is {}, but input '{}' takes {}", output.name, to_string(output.value->type),
                input.name, to_string(input.type))
        .advise("pair each output with the input that takes it; for state that grows, bound its size with --dim");
  }
}

}  // namespace importer

StatePair parse_state(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size()) {
    throw Error("--state {}: it is not an output's name, '=' and an input's name", text)
        .advise("write it as in --state h_out=h_in, or --state 'present.*=past.*'");
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

}  // namespace nopal
