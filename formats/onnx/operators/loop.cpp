// Loop and Scan. A Loop becomes a block if it can, and is otherwise unrolled if its iterations are known.
#include <exception>
#include <optional>
#include <utility>

#include "formats/onnx/blocks.h"
#include "formats/onnx/carriage.h"
#include "formats/onnx/count_iterations.h"
#include "formats/onnx/estimates.h"
#include "formats/onnx/flow.h"
#include "formats/onnx/operators.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {
namespace {

constexpr int64_t usual_bound = 1024;
constexpr int64_t most_unrolled_iterations = 1024;
constexpr int64_t endless = INT32_MAX;  // a trip count from here on only says that there is none

// What one pass through a Loop's body gives, in ONNX's order.
struct BodyOutputs {
  Value* condition;
  std::vector<Value*> carried;
  std::vector<Value*> scanned;
};

// What an attempt at a loop may find out, and throw for the next.
struct Adapted {
  std::vector<Carriage> carriages;
};
struct Counted {
  int64_t iterations;
};

// The node's inputs and body.
struct LoopNode {
  explicit LoopNode(Lowering& node)
      : n(node),
        body(n.required<std::shared_ptr<const OnnxGraph>>("body")),
        trips(n.has_input(0) ? &scalar_of(n, n.input(0), ElementType::i64) : &n.size(endless)),
        condition(n.has_input(1) ? &scalar_of(n, n.input(1), ElementType::boolean)
                                 : &n.number(1, ElementType::boolean)) {
    for (size_t i = 2; i < n.input_count(); ++i) firsts.push_back(&n.input(i));
    if (body->inputs.size() != 2 + firsts.size() || body->outputs.size() != 1 + n.output_count() ||
        firsts.size() > n.output_count())
      throw Error("its inputs and outputs don't match those of its body");
  }

  std::optional<Dim> known_trips() const {
    const std::optional<Dim> size = estimate_elements(n.workspace(), *trips).front().size();
    return size ? std::optional(max(*size, 0)) : std::nullopt;
  }

  // Nothing unless the model bounds the trip count.
  std::optional<Dim> most_trips() const {
    const double upper = estimate_elements(n.workspace(), *trips).front().upper;
    if (upper >= static_cast<double>(endless - skipped)) return std::nullopt;
    return known_trips().value_or(static_cast<int64_t>(std::max(upper, 0.0)));
  }

  BodyOutputs run_body(Value& number, const std::vector<Value*>& carried) const {
    const auto as_declared = [&](Value& scalar, size_t input) {
      const auto& shape = body->inputs[input].shape;
      return shape && shape->size() == 1 ? &n.reshape(scalar, {1}) : &scalar;
    };
    const std::vector<Value*> own{
        as_declared(skipped == 0 ? number : n.exact(Operation::add, number, n.size(skipped)), 0),
        as_declared(n.number(1, ElementType::boolean), 1)};
    const std::vector<Value*> outputs = n.inline_graph("body", joined({own, carried}));
    const auto scanned = outputs.begin() + 1 + std::ssize(carried);
    if (std::any_of(scanned, outputs.end(), [&](const Value* entry) { return n.flow().is_container(*entry); }))
      throw Error("a scan output of its body is not a tensor");
    return {&scalar_of(n, *outputs[0], ElementType::boolean), {outputs.begin() + 1, scanned}, {scanned, outputs.end()}};
  }

  Lowering& n;
  std::shared_ptr<const OnnxGraph> body;
  Value* trips;
  Value* condition;
  std::vector<Value*> firsts;  // of the carried values
  int64_t skipped = 0;         // iterations that come before these
  bool is_counted = false;     // the trip count is exact, whatever the body's condition
  Unsteady unsteady = Unsteady::refuse;
};

// A Loop as a block. The items that are appended to a sequence leave as a stack.
class RolledLoop {
 public:
  RolledLoop(const LoopNode& loop, std::vector<Carriage> carriages)
      : loop_(loop), n_(loop.n), flow_(n_.flow()), carriages_(std::move(carriages)) {
    for (size_t i = carriages_.size(); i < loop.firsts.size(); ++i)
      carriages_.emplace_back(*loop.firsts[i], i == 0 ? n_.name() : fmt::format("{}.carried{}", n_.name(), i));
  }

  std::vector<Value*> lower() {
    const std::optional<Dim> own = loop_.most_trips();
    const std::optional<Symbol> given = n_.workspace().ledger.given(name_);
    const int64_t other = std::max<int64_t>((given ? given->upper : usual_bound) - loop_.skipped, 0);
    bound_ = own && (!given || own->upper() <= other) ? *own : other;

    LoopStart start{loop_.trips, loop_.condition, bound_, name_};
    for (size_t i = 0; i < loop_.firsts.size(); ++i) {
      if (!flow_.is_container(*loop_.firsts[i])) carriages_[i].pack(n_, *loop_.firsts[i], bound_, start.carried);
    }
    const LoopResults results = emit_loop(n_, start, [this](const Iteration& iteration) { return iterate(iteration); });
    if (always_goes_on_ && is_true(*loop_.condition) && bound_ == loop_.known_trips()) return outputs(results, bound_);
    const std::optional<int64_t> count = always_goes_on_ ? std::nullopt : count_iterations(*results.count->producer());
    if (count && flow_.may_retry()) throw Counted{*count};
    if (!own && !given) {
      flow_.note(
          fmt::format("nothing in the model bounds the Loop that makes '{}', so a run fails if it goes past {} "
                      "iterations; for another bound, give --dim {}=0..{}",
                      n_.name(), usual_bound, name_, 4 * usual_bound));
    }
    return outputs(results, emit_size(n_, *results.count, name_, 0, bound_.upper()));
  }

 private:
  Handover iterate(const Iteration& iteration) {
    // As a size, the iteration's number can bound a slice. If nothing uses it so, the passes remove its node.
    const Dim number =
        emit_size(n_, *iteration.number, n_.name() + ".iteration", 0, std::max<int64_t>(bound_.upper() - 1, 0));
    if (!number.is_constant()) n_.workspace().known.record(*iteration.number, {number});

    std::vector<Value*> arguments = loop_.firsts;
    std::span<Value* const> carried = iteration.carried;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (flow_.sequence_if(*arguments[i]) != nullptr) {
        arguments[i] = &flow_.hold_earlier_items(n_);
      } else if (!flow_.is_nothing(*arguments[i])) {
        arguments[i] = &carriages_[i].unpack(n_, carried, number);
      }
    }
    const BodyOutputs body = loop_.run_body(number.is_constant() ? n_.size(0) : *iteration.number, arguments);
    adapt_carriages(arguments, body.carried, number);
    always_goes_on_ = loop_.is_counted || is_true(*body.condition);

    Handover handover{always_goes_on_ ? nullptr : body.condition};
    for (size_t i = 0; i < arguments.size(); ++i) hand_over(i, *arguments[i], *body.carried[i], handover);
    for (size_t i = 0; i < body.scanned.size(); ++i) {
      if (n_.wants(arguments.size() + i)) handover.stacked.push_back(body.scanned[i]);
    }
    return handover;
  }

  void adapt_carriages(const std::vector<Value*>& arguments, const std::vector<Value*>& nexts, Dim number) {
    bool has_changed = false;
    for (size_t i = 0; i < nexts.size(); ++i) {
      if (flow_.is_container(*arguments[i]) || flow_.is_container(*nexts[i])) continue;
      has_changed |= carriages_[i].adapt(n_, *arguments[i], *nexts[i], number, bound_, loop_.unsteady);
    }
    if (!has_changed) return;
    if (flow_.may_retry()) throw Adapted{carriages_};
    throw Unsupported("a tensor that it carries changes its shape, and the model has too many such loops");
  }

  void hand_over(size_t index, const Value& argument, Value& next, Handover& handover) {
    const Sequence* sequence = flow_.sequence_if(next);
    if (!flow_.is_container(argument) && !flow_.is_container(next)) {
      carriages_[index].pack(n_, next, bound_, handover.carried);
    } else if (sequence != nullptr && sequence->earlier == &argument) {
      appends_.push_back(!sequence->parts.empty() && n_.wants(index));
      if (appends_.back()) handover.stacked.push_back(&stack_of(n_, {sequence->parts}));
    } else if (!flow_.is_nothing(argument) || !flow_.is_nothing(next)) {
      throw Unsupported(
          "it does more to a sequence or an optional than append, so its iterations must be known when converting");
    }
  }

  std::vector<Value*> outputs(const LoopResults& results, Dim count) const {
    std::span<Value* const> carried = results.carried;
    auto stack = results.stacks.begin();
    const auto next_stack = [&]() -> Value& {
      Value& whole = **stack++;
      return unpadded(n_, whole, joined<Dim>({{count}, sizes_of(whole, 1, whole.rank())}));
    };
    std::vector<Value*> all = loop_.firsts;
    auto appends = appends_.begin();
    for (size_t i = 0; i < all.size(); ++i) {
      if (!flow_.is_container(*all[i])) {
        all[i] = &carriages_[i].unpack(n_, carried, count);
      } else if (!flow_.is_nothing(*all[i]) && *appends++) {
        Sequence sequence = flow_.sequence(*all[i]);
        Value& items = next_stack();  // [iterations, items of each, ...]
        sequence.parts.push_back(
            {&n_.reshape(items, joined<Dim>({{items.shape().count(0, 2)}, sizes_of(items, 2, items.rank())})), true});
        all[i] = &flow_.hold(n_, std::move(sequence));
      }
    }
    while (all.size() < n_.output_count())
      all.push_back(n_.wants(all.size()) ? &next_stack() : &flow_.hold_nothing(n_));
    return all;
  }

  const LoopNode& loop_;
  Lowering& n_;
  Flow& flow_;
  std::string name_ = n_.name() + ".iterations";
  std::vector<Carriage> carriages_;  // one for each carried value
  Dim bound_;
  bool always_goes_on_ = false;
  std::vector<bool> appends_;  // for each carried sequence, whether it has a stack
};

using LoopOutputs = std::optional<std::vector<Value*>>;

std::vector<Value*> rolled_with(LoopNode loop, const std::vector<Carriage>& carriages) {
  try {
    return RolledLoop(loop, carriages).lower();
  } catch (const Adapted& found) {
    return rolled_with(loop, found.carriages);
  } catch (const Counted& found) {
    loop.trips = &loop.n.size(found.iterations);
    loop.condition = &loop.n.number(1, ElementType::boolean);
    loop.is_counted = true;
    return rolled_with(loop, carriages);
  }
}

LoopOutputs rolled(const LoopNode& loop) { return rolled_with(loop, {}); }

// What starts as a scalar, an empty tensor or an empty optional often has its real form after one iteration. Nothing
// unless there surely is one.
LoopOutputs rolled_after_first(const LoopNode& loop) {
  Lowering& n = loop.n;
  if (!is_true(*loop.condition) || estimate_elements(n.workspace(), *loop.trips).front().lower < 1) return std::nullopt;
  const BodyOutputs first = loop.run_body(n.size(0), loop.firsts);
  LoopNode rest = loop;
  rest.trips = &n.exact(Operation::subtract, *loop.trips, 1);
  rest.condition = first.condition;
  rest.firsts = first.carried;
  rest.skipped = 1;
  std::vector<Value*> outputs = rolled_with(rest, {});
  for (size_t i = first.carried.size(); i < outputs.size(); ++i) {
    if (n.wants(i)) outputs[i] = &stack_of(n, {{{first.scanned[i - first.carried.size()]}, {outputs[i], true}}});
  }
  return outputs;
}

// Nothing if the iterations are too many, or not known when converting.
LoopOutputs unrolled(const LoopNode& loop) {
  Lowering& n = loop.n;
  const std::optional<Dim> trips = loop.known_trips();
  if (!trips || !trips->is_constant()) return std::nullopt;
  std::vector<Value*> outputs = loop.firsts;
  std::vector<Sequence> stacks(n.output_count() - outputs.size());
  const Value* condition = loop.condition;
  for (int64_t i = 0; i < trips->upper() && (!condition->is_constant() || is_true(*condition)); ++i) {
    if (!condition->is_constant() || i == most_unrolled_iterations) return std::nullopt;
    const BodyOutputs body = loop.run_body(n.size(i), outputs);
    condition = body.condition;
    outputs = body.carried;
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k].parts.push_back({body.scanned[k]});
  }
  for (const Sequence& stack : stacks) {
    if (stack.parts.empty() && n.wants(outputs.size())) return std::nullopt;
    outputs.push_back(n.wants(outputs.size()) ? &stack_of(n, stack) : &n.flow().hold_nothing(n));
  }
  return outputs;
}

struct LoopForm {
  LoopOutputs (*lower)(const LoopNode&);
  Unsteady unsteady = Unsteady::refuse;
};

// Those that allow for unsteady sizes are tried only once another has met one.
constexpr LoopForm loop_forms[] = {
    {rolled},
    {rolled_after_first},
    {rolled, Unsteady::follow},
    {rolled_after_first, Unsteady::follow},
    {unrolled},
    {rolled, Unsteady::assume_equal},
};

// If none serves, the failure is that of the unrolled loop, which asks least of the body, or else of the plain one.
std::vector<Value*> in_first_form_that_serves(LoopNode loop) {
  Flow& flow = loop.n.flow();
  const auto earlier = flow.unsupported;
  const size_t notes = flow.notes.size();
  std::exception_ptr failure;
  auto causes = earlier;
  bool is_unsteady = false;
  for (const LoopForm& form : loop_forms) {
    loop.unsteady = form.unsteady;
    if (form.unsteady != Unsteady::refuse && !is_unsteady) continue;
    const auto keep_failure = [&] {
      if (failure && form.lower != unrolled) return;
      failure = std::current_exception();
      causes = flow.unsupported;
    };
    try {
      if (const LoopOutputs outputs = form.lower(loop)) return *outputs;
    } catch (const UnsteadyShape&) {
      is_unsteady = true;
      keep_failure();
    } catch (const Lost&) {
      keep_failure();
    } catch (const Error&) {
      keep_failure();
    }
    flow.unsupported = earlier;
    flow.notes.resize(notes);
    if (!flow.may_retry()) break;
  }
  flow.unsupported = causes;
  std::rethrow_exception(failure);
}

Value& set_all_outputs(Lowering& n, const std::vector<Value*>& outputs) {
  for (size_t i = 1; i < outputs.size(); ++i) n.set_output(i, *outputs[i]);
  return *outputs[0];
}

Value& lower_loop(Lowering& n) { return set_all_outputs(n, in_first_form_that_serves(LoopNode(n))); }

// A list that has an entry for each scanned input or output, by default 0.
Integers scan_attribute(Lowering& n, std::string_view name, size_t count) {
  Integers list = n.attribute<Integers>(name).value_or(Integers(count));
  if (list.size() != count) throw Error("its attribute '{}' has {} entries, not {}", name, list.size(), count);
  return list;
}

// The states' last values, then the stacks.
std::vector<Value*> scan_along_axes(Lowering& n, const std::vector<Value*>& states, std::vector<Value*> scanned) {
  const Integers axes = scan_attribute(n, "scan_input_axes", scanned.size());
  const Integers reversals = scan_attribute(n, n.opset() < 9 ? "directions" : "scan_input_directions", scanned.size());
  for (size_t i = 0; i < scanned.size(); ++i) {
    Value& x = n.move_axis(*scanned[i], resolve_axis(axes[i], scanned[i]->rank()), 0);
    scanned[i] = reversals[i] != 0 ? &n.reverse(x, 0) : &x;
  }
  LoopResults results = emit_scan(n, states, scanned, [&](const Iteration& iteration) {
    const std::vector<Value*> outputs = n.inline_graph("body", joined({iteration.carried, iteration.entries}));
    if (outputs.size() != n.output_count() || outputs.size() < states.size())
      throw Error("its outputs don't match those of its body");
    if (std::ranges::any_of(outputs, [&](const Value* output) { return n.flow().is_container(*output); }))
      throw Error("an output of its body is not a tensor");
    const auto entries = outputs.begin() + std::ssize(states);
    return Handover{.carried = {outputs.begin(), entries}, .stacked = {entries, outputs.end()}};
  });
  const Integers output_axes = scan_attribute(n, "scan_output_axes", results.stacks.size());
  const Integers output_reversals = scan_attribute(n, "scan_output_directions", results.stacks.size());
  for (size_t i = 0; i < results.stacks.size(); ++i) {
    Value& stack = output_reversals[i] != 0 ? n.reverse(*results.stacks[i], 0) : *results.stacks[i];
    results.carried.push_back(&n.move_axis(stack, 0, resolve_axis(output_axes[i], stack.rank())));
  }
  return results.carried;
}

// In opset 8 the sequences' lengths come first, and every tensor has a batch for its first axis.
Value& lower_scan(Lowering& n) {
  const bool has_batch = n.opset() < 9;
  if (has_batch && n.has_input(0)) throw Unsupported("the sequence_lens of opset 8 are not supported");
  std::vector<Value*> inputs;
  for (size_t i = has_batch ? 1 : 0; i < n.input_count(); ++i) inputs.push_back(&n.input(i));
  const auto count = n.required<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) throw Error("it can't scan {} of its {} inputs", count, inputs.size());
  const auto scan = [&](const std::vector<Value*>& all) {
    return scan_along_axes(n, {all.begin(), all.end() - count}, {all.end() - count, all.end()});
  };
  const auto scan_item = [&](const Iteration& item) { return Handover{.stacked = scan(item.entries)}; };
  return set_all_outputs(n, has_batch ? emit_scan(n, {}, inputs, scan_item).stacks : scan(inputs));
}

constexpr Operator loop_table[] = {
    {"Loop", lower_loop, true},
    {"Scan", lower_scan},
};

}  // namespace

Family loop_operators() { return loop_table; }

}  // namespace nopal::importer
