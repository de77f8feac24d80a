// Bundles made without the passes, so that the writer and the runtime are tested on their own.
#pragma once

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "formats/bundle/bundle.h"
#include "formats/bundle/write.h"
#include "lib/ir/interpret.h"
#include "lib/ir/symbolic.h"
#include "lib/ir/text.h"
#include "lib/runtime/format.h"

namespace nopal::test {

// Every primitive, codes, and a symbolic batch. No result is subnormal, which only the runtime would flush.
inline constexpr std::string_view every_primitive = R"(
  dim batch 1..3
  input %x: f32[batch, 2, 6, 6]
  input %gain: f32[batch, 1]
  const %w: i8[4, 3, 3, 2]
  const %zeros: u8[2] = [128, 128]
  const %scale: f32[4] = [0.0001, 0.0002, 0.0003, 0.0004]
  const %dense: f32[5, 24]
  %last = transpose %x {perm: [0, 2, 3, 1]}
  %codes: u8[batch, 6, 6, 2] quantized(3, [0.01, 0.02], [128, 128]) = affine %last, 100, 128
  %conv = conv %codes, %w, %zeros {pads: [1, 1, 1, 1]} | affine %scale, 0.5 | max 0
  %pooled = pool %conv {kind: max, window: [2, 2], stride: [2, 2]}
  %mean = reduce %pooled {kind: mean, axes: [1]}
  %flat = reshape %mean [batch, 12]
  %part = slice %flat [0, 1, batch, 10]
  %padded = pad %part [0, 1, 0, 1] {mode: edge}
  %both = concat %flat, %padded {axis: 1}
  %logits = matmul %both, %dense | mul %gain
  %scores = softmax %logits
  output %scores
  output %conv
)";

// Each activation has memory of its own, with `gap` unused elements after each row.
inline TargetPlan plain_plan(const Graph& graph, Target target = {.name = format::reference_plan}, int64_t gap = 0) {
  TargetPlan plan{std::move(target), graph.clone()};
  for (const Value* value : numbered_activations(plan.graph)) {
    const int64_t pitch = gap > 0 && value->rank() > 1 ? value->shape().back().upper() + gap : 0;
    const int64_t count =
        pitch > 0 ? value->shape().count(0, value->rank() - 1).upper() * pitch : value->shape().count().upper();
    const_cast<Value*>(value)->placement = Placement{plan.arena_bytes, pitch};
    plan.arena_bytes += round_up(count * size_of(value->type.element), 8);
  }
  return plan;
}

// With the plans given, and then a plain reference plan. Each routine's "code" is its name.
template <class... Plans>
BundleContents contents_of(const Graph& graph, Plans... plans) {
  BundleContents contents{.code_of = [](std::string_view routine) { return std::as_bytes(std::span(routine)); }};
  (contents.plans.push_back(std::move(plans)), ...);
  contents.plans.push_back(plain_plan(graph));
  return contents;
}

inline Bundle load(const Graph& graph, const BundleContents& contents, const runtime::LoadOptions& options = {}) {
  return {write_bundle(graph, contents), "test.nopal", options};
}

// The inputs that validation draws from the range -1..1, with every symbol at `size`.
inline std::vector<Array> drawn_inputs(const Graph& graph, int64_t size = 1, uint64_t seed = 0) {
  std::vector<Array> inputs;
  for (const Value* input : graph.inputs()) {
    Array array{.element = input->type.element};
    for (const Dim dim : input->shape()) array.shape.push_back(evaluate(dim, [size](const Symbol&) { return size; }));
    array.bytes = Bytes::own(std::vector<std::byte>(array.count() * size_of(array.element)));
    runtime::draw_input(array.tensor(), seed, inputs.size(), -1, 1);
    inputs.push_back(array);
  }
  return inputs;
}

// Of the reference kernels, for a graph whose one symbol, if any, is `batch`.
inline ValidationData recorded_run(const Graph& graph, float tolerance = 0) {
  ValidationData data{
      .ranges = std::vector<InputRange>(graph.inputs().size()), .symbols = {{"batch", 2}}, .tolerance = tolerance};
  BundleSession(load(graph, contents_of(graph))).run(drawn_inputs(graph, 2), [&](const Observation& seen) {
    if (seen.number >= graph.inputs().size()) data.digests.push_back(runtime::digest_of(seen.tensor));
  });
  return data;
}

inline bool same_bits(const std::vector<Array>& a, const std::vector<Array>& b) {
  return std::ranges::equal(a, b, [](const Array& x, const Array& y) {
    return x.element == y.element && x.shape == y.shape && x.bytes.text() == y.bytes.text();
  });
}

// Gives a node's weights that packing, as a plan would.
inline void pack_weights_of(Graph& graph, Node& node, Packing packing) {
  const Array plain = node.input(1).constant();
  const int64_t outputs = plain.shape[0], terms = plain.count() / outputs, size = size_of(plain.element);
  std::vector<std::byte> packed(packing.size(outputs, terms) * size);
  for (int64_t i = 0; i < plain.count(); ++i) {
    const int64_t place = packing.output_offset(i / terms, outputs, terms) + packing.term_offset(i % terms);
    std::memcpy(&packed[place * size], plain.bytes.data() + i * size, size);
  }
  graph.set_input(node, 1,
                  graph.add_constant("packed", {plain.element, plain.shape, Bytes::own(std::move(packed))}, packing));
}

inline Node& node_at(Graph& graph, int step) { return *std::next(graph.nodes().begin(), step); }

}  // namespace nopal::test
