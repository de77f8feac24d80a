#include "formats/onnx/blocks.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "formats/onnx/flow.h"
#include "lib/ir/blocks.h"
#include "lib/ir/builder.h"
#include "lib/ir/set_sizes.h"
#include "lib/ir/text.h"

namespace nopal::importer {
namespace {

// A loop's markers cost about as much as two small steps, and its layers keep their weights to themselves.
constexpr int64_t most_unrolled_entries = 4;

Node& add_marker(Emitter& n, const char* suffix, Computation computation) {
  return *n.workspace().graph.add(n.name() + suffix, std::move(computation)).producer();
}

void expect_room_to_nest(Emitter& n) {
  const std::list<Node>& nodes = n.workspace().graph.nodes();
  int depth = 0;
  for (const Node* block = nodes.empty() ? nullptr : block_of(nodes.back().output()); block != nullptr;
       block = block->block())
    ++depth;
  if (depth >= max_block_depth)
    throw Error("branches and loops nest more than {} deep", max_block_depth).advise("export a simpler model");
}

// The symbols that have been set since a marker.
class InnerSymbols {
 public:
  InnerSymbols(const Graph& graph, const Node& marker) {
    for (auto node = graph.nodes().rbegin(); &*node != &marker; ++node) {
      if (const std::optional<Symbol> symbol = symbol_set_by(*node)) names_.insert(symbol->name);
    }
  }

  bool affect(Dim size) const {
    bool found = false;
    evaluate(size, [&](const Symbol& symbol) {
      found = found || names_.contains(symbol.name);
      return symbol.upper;
    });
    return found;
  }
  bool affect(const Shape& shape) const {
    return std::ranges::any_of(shape, [this](Dim size) { return affect(size); });
  }

 private:
  std::set<std::string> names_;
};

// The results of one branch, with the nodes that are added at its end once both branches are known.
struct BranchEnd {
  Builder builder;
  std::vector<Value*> results;

  // Stands in for results like the other branch's. They depend on the node that ends the run, which keeps it alive.
  void fail(const std::string& message, const std::vector<Value*>& others, const InnerSymbols& inner) {
    Value& never = builder.constant(cast(Array::scalar(0), ElementType::boolean));
    Value& failed = builder.add({schema::RequireT{.message = message}, {&never}});
    for (const Value* other : others) {
      Sizes sizes = sizes_of(*other);
      std::ranges::replace_if(sizes, [&](Dim size) { return inner.affect(size); }, 0);
      Value& element = builder.add({schema::CastT{.to = static_cast<uint8_t>(other->type.element)}, {&failed}});
      results.push_back(&builder.add({schema::BroadcastT{}, {&element}, sizes}));
    }
  }

  void pad(size_t index, const Sizes& sizes) {
    Value*& result = results[index];
    if (sizes == sizes_of(*result)) return;
    Sizes amounts(sizes.size(), 0);
    for (int axis = 0; axis < result->rank(); ++axis) amounts.push_back(sizes[axis] - result->shape()[axis]);
    Value& zero = builder.constant(cast(Array::scalar(0), result->type.element));
    result = &builder.add({schema::PadT{}, {result, &zero}, amounts});
  }

  void add_size(Dim size) {
    Value& list = builder.add_or_fold({schema::IotaT{}, {&builder.constant(Array::scalar(int64_t{1}))}, {1, size}});
    results.push_back(&builder.reshape(list, {}));
  }
};

void expect_one_kind(const Value& a, const Value& b) {
  if (a.type.element != b.type.element)
    throw Error("its branches give {} and {}", to_string(a.type), to_string(b.type));
  if (a.rank() == b.rank()) return;
  throw Unsupported(
      "its branches give {} and {}, and a tensor's rank must be known when converting: settle the condition with "
      "--input-value, --input-shape or a narrower --dim",
      to_string(a.shape()), to_string(b.shape()));
}

// Ends an If. Results that differ in a size leave it padded to the larger bound, beside that size.
std::vector<Value*> join_branches(Emitter& n, Node& middle, BranchEnd first, BranchEnd second) {
  const std::vector<Value*> firsts = first.results, seconds = second.results;
  std::vector<std::pair<Dim, Dim>> differences;
  for (size_t i = 0; i < firsts.size(); ++i) {
    Sizes room = sizes_of(*firsts[i]);
    for (int axis = 0; axis < firsts[i]->rank(); ++axis) {
      const std::pair sizes(firsts[i]->shape()[axis], seconds[i]->shape()[axis]);
      if (sizes.first == sizes.second) continue;
      room[axis] = std::max(sizes.first.upper(), sizes.second.upper());
      if (std::ranges::count(differences, sizes) == 0) differences.push_back(sizes);
    }
    first.pad(i, room);
    second.pad(i, room);
  }
  for (const auto& [a, b] : differences) {
    first.add_size(a);
    second.add_size(b);
  }
  n.workspace().graph.update(middle, {schema::ElseT{}, joined<Value*>({{&middle.input()}, first.results})});
  const Node& end = add_marker(n, "",
                               {schema::EndIfT{.results = static_cast<int>(second.results.size())},
                                joined<Value*>({{&middle.output()}, second.results})});

  Sizes symbols;
  for (const auto& [a, b] : differences) {
    Value& size = end.output(firsts.size() + symbols.size());
    size.name += ".size";
    symbols.push_back(emit_size(n, size, size.name, std::max<int64_t>(std::min(a.lower(), b.lower()), 0),
                                std::max(a.upper(), b.upper())));
  }
  std::vector<Value*> results;
  for (size_t i = 0; i < firsts.size(); ++i) {
    Sizes sizes = sizes_of(*firsts[i]);
    for (int axis = 0; axis < firsts[i]->rank(); ++axis) {
      const auto found = std::ranges::find(differences, std::pair(sizes[axis], seconds[i]->shape()[axis]));
      if (found != differences.end()) sizes[axis] = symbols[found - differences.begin()];
    }
    const bool is_settled = firsts[i] == seconds[i];
    results.push_back(is_settled ? firsts[i] : &unpadded(n, end.output(i), sizes));
  }
  return results;
}

// A size that is spelt in another way may still be equal, which a reshape checks at run time.
Value& with_type_of(Emitter& n, Value& next, const Value& first) {
  bool may_be_equal = next.rank() == first.rank() && next.type.element == first.type.element;
  for (int axis = 0, differences = 0; may_be_equal && axis < next.rank(); ++axis) {
    const Dim excess = next.shape()[axis] - first.shape()[axis];
    may_be_equal = excess == 0 || (++differences == 1 && excess.lower() <= 0 && excess.upper() >= 0);
  }
  if (!may_be_equal)
    throw Unsupported("a tensor that it carries changes from {} to {}", to_string(first.type), to_string(next.type));
  return n.reshape(next, sizes_of(first));
}

Computation loop_end(Emitter& n, const Node& loop, const LoopStart& start, const Handover& handover) {
  if (handover.carried.size() != start.carried.size())
    throw Error("its body hands on another number of tensors than it takes");
  std::vector<Value*> inputs{&loop.output(),
                             handover.condition != nullptr ? handover.condition : &n.number(1, ElementType::boolean)};
  for (size_t i = 0; i < start.carried.size(); ++i)
    inputs.push_back(&with_type_of(n, *handover.carried[i], *start.carried[i]));
  const InnerSymbols inner(n.workspace().graph, loop);
  for (Value* entry : handover.stacked) {
    if (inner.affect(entry->shape()))
      throw Unsupported("the shape of '{}' varies from one iteration to the next", entry->name);
    inputs.push_back(entry);
  }
  return {schema::EndLoopT{.carried = static_cast<int>(start.carried.size()),
                           .stacked = static_cast<int>(handover.stacked.size())},
          inputs,
          {start.bound}};
}

LoopResults unroll_scan(Emitter& n, const std::vector<Value*>& carried, const std::vector<Value*>& scanned,
                        const LoopBody& body) {
  LoopResults results{.carried = carried};
  std::vector<Sequence> stacks;
  for (int64_t i = 0; i < scanned[0]->shape()[0].upper(); ++i) {
    Iteration iteration{nullptr, results.carried};
    for (Value* stack : scanned) iteration.entries.push_back(&entry_at(n, *stack, i));
    const Handover handover = body(iteration);
    results.carried = handover.carried;
    stacks.resize(handover.stacked.size());
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k].parts.push_back({handover.stacked[k]});
  }
  for (const Sequence& stack : stacks) results.stacks.push_back(&stack_of(n, stack));
  return results;
}

}  // namespace

Value& scalar_of(Emitter& n, Value& x, ElementType element) {
  if (x.shape().count().lower() > 1 || x.shape().count() == 0) throw Error("'{}' is not a single number", x.name);
  return n.cast(n.reshape(x, {}), element);
}

bool is_true(const Value& condition) {
  return condition.is_constant() && condition.constant().bytes.data()[0] != std::byte{0};
}

std::vector<Value*> emit_if(Emitter& n, Value& condition, const Branch& first, const Branch& second) {
  expect_room_to_nest(n);
  Graph& graph = n.workspace().graph;
  Node& beginning = add_marker(n, ".if", {schema::IfT{}, {&condition}});
  Node* middle = nullptr;
  const auto begin_second = [&] { middle = &add_marker(n, ".else", {schema::ElseT{}, {&beginning.output()}}); };
  const auto abandon = [&] {
    if (middle == nullptr) begin_second();
    if (block_of(graph.nodes().back().output()) == middle)
      add_marker(n, "", {schema::EndIfT{.results = 1}, {&middle->output(), &condition}});
  };
  try {
    const BranchResults yes = first();
    begin_second();
    const BranchResults no = second();
    BranchEnd first_end{{graph, n.name() + ".then", middle}, yes.tensors},
        second_end{{graph, n.name() + ".else"}, no.tensors};
    if (!yes.failure.empty()) first_end.fail(yes.failure, no.tensors, {graph, beginning});
    if (!no.failure.empty()) second_end.fail(no.failure, yes.tensors, {graph, beginning});
    if (first_end.results.size() != second_end.results.size())
      throw Error("its branches give unlike numbers of tensors");
    for (size_t i = 0; i < first_end.results.size(); ++i)
      expect_one_kind(*first_end.results[i], *second_end.results[i]);
    if (!first_end.results.empty()) return join_branches(n, *middle, first_end, second_end);
  } catch (...) {
    abandon();
    throw;
  }
  abandon();
  return {};
}

LoopResults emit_loop(Emitter& n, const LoopStart& start, const LoopBody& body) {
  expect_room_to_nest(n);
  const auto carried = static_cast<int>(start.carried.size());
  const Node& loop = add_marker(
      n, ".loop",
      {schema::LoopT{.carried = carried, .scanned = static_cast<int>(start.scanned.size()), .bound = start.bound_name},
       joined<Value*>({{start.trips, start.condition}, start.carried, start.scanned}),
       {start.bound}});
  const auto split = [carried](const Node& marker) {
    const auto first = marker.outputs().begin() + 1;
    return std::pair(std::vector(first, first + carried), std::vector(first + carried, marker.outputs().end()));
  };
  try {
    const Handover handover = body({&loop.output(), split(loop).first, split(loop).second});
    const Node& end = add_marker(n, "", loop_end(n, loop, start, handover));
    end.output().name += ".count";
    return {&end.output(), split(end).first, split(end).second};
  } catch (...) {
    add_marker(n, "", {schema::EndLoopT{}, {&loop.output(), start.condition}, {start.bound}});
    throw;
  }
}

LoopResults emit_scan(Emitter& n, const std::vector<Value*>& carried, const std::vector<Value*>& scanned,
                      const LoopBody& body) {
  if (std::ranges::any_of(scanned, [](const Value* stack) { return stack->rank() == 0; }))
    throw Error("a scanned tensor has no axes");
  const Dim length = scanned[0]->shape()[0];
  const bool is_short = length.lower() > 0 && length.is_constant() && length.upper() <= most_unrolled_entries;
  if (is_short && std::ranges::all_of(scanned, [&](const Value* stack) { return stack->shape()[0] == length; }))
    return unroll_scan(n, carried, scanned, body);
  return emit_loop(n, {&n.size(length), &n.number(1, ElementType::boolean), length, "", carried, scanned}, body);
}

Dim emit_size(Emitter& n, Value& scalar, const std::string& name, int64_t lower, int64_t upper) {
  const std::string own = n.workspace().ledger.unused_name(name);
  const Dim size = symbolic({own, lower, upper});
  if (!size.is_constant()) n.workspace().graph.add(own, {schema::SetSizeT{.name = name}, {&scalar}, {size}});
  return size;
}

Value& unpadded(Emitter& n, Value& padded, const Sizes& sizes) {
  Value& part = n.slice(padded, Sizes(sizes.size(), 0), sizes);
  if (&part != &padded) padded.name += ".padded";
  return part;
}

}  // namespace nopal::importer
