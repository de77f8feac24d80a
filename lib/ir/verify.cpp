#include "lib/ir/verify.h"

#include <algorithm>
#include <cmath>
#include <memory_resource>
#include <unordered_map>

#include "lib/ir/blocks.h"
#include "lib/ir/interpret.h"
#include "lib/ir/set_sizes.h"
#include "lib/ir/text.h"
#include "lib/primitives/primitive.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

void verify_quantization(const Type& type, const Quantization& quantization) {
  if (is_float(type.element)) throw Error("it is quantized, but holds floats");
  if (quantization.zeros.size() != quantization.scales.size()) throw Error("it needs as many zero points as scales");
  const bool has_axis = quantization.axis >= 0 && quantization.axis < type.rank();
  if (!quantization.is_per_tensor() &&
      !(has_axis && type.shape[quantization.axis] == std::ssize(quantization.scales))) {
    throw Error("its {} scales don't match axis {}", quantization.scales.size(), quantization.axis);
  }
  if (!std::ranges::all_of(quantization.scales, [](float scale) { return std::isfinite(scale) && scale > 0; })) {
    throw Error("a scale is not a positive number");
  }
}

void verify_packing(const Value& value) {
  const Packing& packing = value.type.packing;
  if (!value.is_constant() || value.rank() < 2) throw Error("it is packed, but is not a constant of two or more axes");
  if (std::min({packing.block, packing.depth, packing.groups, packing.width}) < 1 ||
      value.shape()[0].upper() % packing.groups != 0 ||
      value.shape().count(1, value.rank()).upper() % packing.width != 0) {
    throw Error("its packing doesn't divide its shape");
  }
  for (const auto& [node, index] : value.uses()) {
    if (node == nullptr || !reads_packed(node->op().primitive(), index))
      throw Error("it is packed, but a use of it can't read that");
  }
}

// The tensors that take each other's places: the results of two branches, or the carried ones at a loop's two ends.
void verify_handover(const Node& end) {
  const Node& beginning = beginning_of(end);
  std::span<Value* const> given = std::span(beginning.inputs()).subspan(1), taken = std::span(end.outputs());
  if (end.is<schema::EndLoop>()) {
    given = given.subspan(1, beginning.op().get<schema::Loop>().carried);
    taken = taken.subspan(1, end.op().get<schema::EndLoop>().carried);
    if (beginning.dims() != end.dims()) throw Error("its stacks are not as long as its loop's bound");
  }
  const auto are_alike = [](const Value* a, const Value* b) {
    return a->type.element == b->type.element && a->shape() == b->shape();
  };
  if (!std::ranges::equal(given, taken, are_alike)) throw Error("its block's two ends differ in their tensors' types");
}

// `open` is the innermost block that has not ended.
void verify_nesting(const Node& node, const Node*& open) try {
  if (ends_block(node)) {
    if (open == nullptr || &node.input() != &open->output() ||
        node.op().primitive() != ending_of(open->op().primitive())) {
      throw Error("it ends a block that is not the innermost open one");
    }
    if (!node.is<schema::Else>()) verify_handover(node);
    open = open->block();
  }
  for (const Value* input : node.inputs()) {
    if (!is_visible(*input, node)) throw Error("it reads '{}' from a block that has ended", input->name);
  }
  if (begins_block(node)) open = &node;
} catch (const Error& error) {
  throw error.within(fmt::format("tensor '{}'", node.output().name));
}

class Verifier {
 public:
  void check(const Graph& graph) {
    unseen_uses_.reserve(4 * graph.nodes().size());
    for (const Value* input : graph.inputs()) define(*input);
    const Node *previous = nullptr, *open = nullptr;
    for (const Node& node : graph.nodes()) {
      if (previous != nullptr && !previous->precedes(node)) throw Error("the nodes' order numbers don't ascend");
      previous = &node;
      for (const Value* input : node.inputs()) use(*input);
      check_types(node);
      verify_nesting(node, open);
      for (const Value* output : node.outputs()) define(*output);
    }
    if (open != nullptr) throw Error("tensor '{}': its block has no end", open->output().name);
    for (const Output& output : graph.outputs()) {
      use(*output.value);
      if (block_of(*output.value) != nullptr) throw Error("the output '{}' lies inside a block", output.name);
    }
    for (const auto& [value, count] : unseen_uses_) {
      if (count != 0) throw Error("tensor '{}': its list of uses is wrong", value->name);
    }
  }

 private:
  void define(const Value& value) try {
    unseen_uses_[&value] = std::ssize(value.uses());
    if (value.type.quantization) verify_quantization(value.type, *value.type.quantization);
    if (value.type.packing) verify_packing(value);
    if (value.is_constant() && std::cmp_not_equal(value.constant().bytes.size(), value.type.max_bytes())) {
      throw Error("its {} bytes don't match its type {}", value.constant().bytes.size(), to_string(value.type));
    }
  } catch (const Error& error) {
    throw error.within(fmt::format("tensor '{}'", value.name));
  }

  void use(const Value& value) {
    if (!unseen_uses_.contains(&value)) {
      if (!value.is_constant()) throw Error("tensor '{}': it is used before it is defined", value.name);
      define(value);
    }
    --unseen_uses_[&value];
  }

  static void check_types(const Node& node) try {
    const std::vector<Type> types = infer_types(node.computation());
    for (size_t i = 0; i < types.size(); ++i) {
      const Type& type = node.output(i).type;
      if (type.element != types[i].element || type.shape != types[i].shape) {
        throw Error("it has the type {}, but its node gives {}", to_string(type), to_string(types[i]));
      }
    }
  } catch (const Error& error) {
    throw error.within(fmt::format("tensor '{}'", node.output().name));
  }

  // This runs after every pass. From the heap, the entries would be scattered among a large graph's holes.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Value*, ptrdiff_t> unseen_uses_{&memory_};
};

}  // namespace

void verify(const Graph& graph) {
  Verifier().check(graph);
  verify_set_sizes(graph);
}

}  // namespace nopal
