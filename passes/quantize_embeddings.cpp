#include "passes/quantize_embeddings.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_set>
#include <utility>
#include <vector>

#include "passes/edit.h"

namespace nopal {
namespace {

bool is_row_lookup(const Use& use) {
  return use.node != nullptr && use.index == 0 && use.node->is<schema::Gather>() && use.node->inputs().size() == 2 &&
         use.node->op().get<schema::Gather>().axis == 0;
}

bool multiplies_a_computed_tensor(const Node& reader, const Value& value) {
  if (reader.is<schema::Rotary>()) return &reader.input() != &value;
  return std::ranges::any_of(reader.stages(), [&](const Stage& stage) {
    if (stage.function != Function::mul) return false;
    const bool starts_from_it = &stage == reader.stages().data() && &reader.input() == &value;
    return stage.operands[0] == &value || (starts_from_it && !stage.operands[0]->is_constant());
  });
}

// Rotary tables and a quantized table's scales multiply other numbers, and need all of their digits.
bool is_a_factor(const Value& value, int moves_left = 6) {
  return moves_left > 0 && std::ranges::any_of(value.uses(), [&](const Use& use) {
           const Node* reader = use.node;
           if (reader == nullptr) return false;
           const bool moves = use.index == 0 && (reader->is<schema::Gather>() || reader->is<schema::Reshape>() ||
                                                 reader->is<schema::Broadcast>() || reader->is<schema::Slice>());
           return moves ? is_a_factor(reader->output(), moves_left - 1) : multiplies_a_computed_tensor(*reader, value);
         });
}

// A small table, such as that of positions, would add as much error as a large one and save next to nothing.
bool is_worth_coding(const Value& table, int64_t all_weights) {
  constexpr int64_t least_columns = 16, least_elements = 4096, least_share = 64;
  if (table.type.element != ElementType::f32 || table.rank() != 2) return false;
  const Array& array = table.constant();
  constexpr float largest = 1e30F;  // so that a row's width is finite too
  return array.shape[1] >= least_columns && array.count() >= std::max(least_elements, all_weights / least_share) &&
         std::ranges::all_of(table.uses(), is_row_lookup) && !is_a_factor(table) &&
         std::ranges::all_of(array.values<float>(), [](float x) { return std::abs(x) < largest; });
}

struct CodedRows {
  std::vector<uint8_t> codes;
  std::vector<float> scales, shifts;
};

CodedRows code_rows(const Array& table) {
  constexpr double highest_code = 255;
  CodedRows coded;
  coded.codes.reserve(table.count());
  for (int64_t row = 0; row < table.shape[0]; ++row) {
    const auto values = table.values<float>().subspan(row * table.shape[1], table.shape[1]);
    const auto [lowest, highest] = std::ranges::minmax(values);
    const double width = double{highest} - lowest, inverse = width > 0 ? highest_code / width : 0;
    for (const float x : values)
      coded.codes.push_back(static_cast<uint8_t>(std::lrint((double{x} - lowest) * inverse)));
    coded.scales.push_back(static_cast<float>(width / highest_code));
    coded.shifts.push_back(lowest);
  }
  return coded;
}

void code_table(Graph& graph, Value& table) {
  CodedRows coded = code_rows(table.constant());
  const std::vector<int64_t> shape = table.constant().shape;
  Value& codes = graph.add_constant(table.name, Array::of(shape, std::move(coded.codes)));
  Value& scales = graph.add_constant(table.name + ":scale", Array::of({shape[0], 1}, std::move(coded.scales)));
  Value& shifts = graph.add_constant(table.name + ":shift", Array::of({shape[0], 1}, std::move(coded.shifts)));
  for (const Use& use : std::vector(table.uses())) {
    Node& lookup = *use.node;
    const auto rows_of = [&](Value& part, const char* suffix) {
      return &graph.add(lookup.output().name + suffix, {lookup.op(), {&part, &lookup.input(1)}}, &lookup);
    };
    const Computation decoding{.op = schema::ElementwiseT{},
                               .inputs = {rows_of(codes, ":codes")},
                               .stages = {{Function::affine, {rows_of(scales, ":scale"), rows_of(shifts, ":shift")}}}};
    succeed(graph, lookup.output(), graph.add({}, decoding, &lookup));
  }
}

}  // namespace

void quantize_embeddings(Graph& graph) {
  std::unordered_set<const Value*> seen;
  std::vector<Value*> constants;
  int64_t all_weights = 0;
  for (const Node& node : graph.nodes()) {
    for (Value* input : node.inputs()) {
      if (!input->is_constant() || !seen.insert(input).second) continue;
      constants.push_back(input);
      all_weights += input->shape().count().upper();
    }
  }
  std::erase_if(constants, [&](const Value* constant) { return !is_worth_coding(*constant, all_weights); });
  for (Value* table : constants) code_table(graph, *table);
}

}  // namespace nopal
