#include "calibrators/executable.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "formats/bundle/write.h"
#include "lib/ir/set_sizes.h"
#include "lib/ir/symbolic.h"
#include "lib/support/console.h"
#include "lib/support/error.h"
#include "passes/pipeline.h"

namespace nopal {
namespace {

constexpr uint64_t validation_seed = 1;

std::vector<TargetPlan> plan_for(const Graph& graph, std::vector<Target> targets, PassContext& context) {
  // The runtime takes the first plan that it can run, and a target with more features is the better one.
  std::erase_if(targets, [](const Target& target) { return target.name == reference_target().name; });
  std::ranges::sort(targets, [](const Target& a, const Target& b) {
    return a.features.size() != b.features.size() ? a.features.size() > b.features.size() : a.name < b.name;
  });
  const auto repeats = std::ranges::unique(targets, {}, &Target::name);
  targets.erase(repeats.begin(), repeats.end());
  targets.push_back(reference_target());

  std::vector<TargetPlan> plans;
  for (const Target& target : targets) {
    Lowered lowered = lower(graph, target, context);
    plans.push_back({target, std::move(lowered.graph), lowered.arena_bytes, lowered.arena_lower_bound_bytes});
  }
  return plans;
}

// The upper bounds, which a model must accept. A batch only repeats the work, so one sample is enough.
std::map<std::string, int64_t> validation_sizes(const Graph& graph) {
  std::map<std::string, int64_t> sizes;
  for (const Value* input : graph.inputs()) {
    for (int axis = 0; axis < input->rank(); ++axis) {
      const auto layer = decompose(input->shape()[axis]);
      const auto* symbol = std::get_if<Symbol>(&layer);
      if (symbol == nullptr) continue;
      const bool is_batch = axis == 0 && input->rank() > 1;
      int64_t& size = sizes[symbol->name];
      size = std::max(size, is_batch ? std::max<int64_t>(symbol->lower, 1) : symbol->upper);
    }
  }
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Symbol> symbol = symbol_set_by(node)) sizes[symbol->name] = symbol->upper;  // until it runs
  }
  return sizes;
}

std::vector<InputRange> validation_ranges(const Graph& graph, const std::vector<InputRange>& given) {
  std::vector<InputRange> ranges;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const InputRange plain = {is_float(graph.inputs()[i]->type.element) ? -1.0F : 0.0F, 1};
    const InputRange range = given.empty() ? plain : given.at(i);
    const bool is_usable = std::isfinite(range.lowest) && std::isfinite(range.highest) && range.lowest <= range.highest;
    ranges.push_back(is_usable ? range : plain);
  }
  return ranges;
}

Array draw_validation_input(const Type& type, const ValidationData& data, size_t input) {
  Array array{.element = type.element};
  for (const Dim dim : type.shape) {
    array.shape.push_back(evaluate(dim, [&](const Symbol& symbol) { return data.symbols.at(symbol.name); }));
  }
  std::vector<std::byte> bytes(array.count() * size_of(type.element));
  Tensor tensor = array.tensor();
  tensor.data = bytes.data();
  runtime::draw_input(tensor, data.seed, input, data.ranges[input].lowest, data.ranges[input].highest);
  array.bytes = Bytes::own(std::move(bytes));
  return array;
}

ValidationData with_digests(const Executable& executable, const Graph& graph, ValidationData data) {
  std::vector<Array> inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(draw_validation_input(input->type, data, inputs.size()));
  executable.run(inputs, [&](const Value& value, const Tensor& tensor) {
    if (value.producer() != nullptr) data.digests.push_back(runtime::digest_of(tensor));
  });
  return data;
}

// Every plan gives the same results, so they are recorded on this CPU's best, whether or not the bundle will hold it.
std::optional<ValidationData> record_validation(const Graph& graph, const BundleSettings& settings) {
  const Executable executable(graph);
  ValidationData data{.seed = validation_seed,
                      .ranges = validation_ranges(graph, settings.input_ranges),
                      .symbols = validation_sizes(graph),
                      .tolerance = settings.exact ? 0 : float_validation_tolerance};
  // Made-up integers may be a divisor of 0 or an index out of range. Then all ones, or all zeros, usually serve, and
  // zeros do for floats that are a threshold, or that pass one more often than --dim allows.
  constexpr std::array<std::pair<bool, float>, 4> fallbacks = {{{false, 1}, {false, 0}, {true, 0}, {false, 1}}};
  for (const auto* fallback = fallbacks.begin();; ++fallback) {
    try {
      return with_digests(executable, graph, data);
    } catch (const Error& error) {
      if (fallback == fallbacks.end()) {
        if (!sets_any_size(graph)) throw;
        warn(fmt::format("the bundle has no run to validate against, as made-up inputs fail: {}", error.what()));
        return std::nullopt;
      }
    }
    const auto [of_floats, value] = *fallback;
    for (size_t i = 0; i < data.ranges.size(); ++i) {
      if (is_float(graph.inputs()[i]->type.element) == of_floats) data.ranges[i] = {value, value};
    }
  }
}

// On the reference kernels a large model would take minutes to replay, so there it is only verified.
void check_by_loading(const Bytes& bytes, bool has_validation) {
  const Bundle bundle(bytes, "the new bundle", {.verify_weights = true});
  BundleSession session(bundle);
  if (!has_validation || bundle.plan() == reference_target().name) return;
  if (const std::optional<std::string> difference = session.first_difference()) {
    throw Error("the new bundle fails its own validation: {}", *difference)
        .advise("this is a bug in Nopal: please report it");
  }
}

PlanSummary summarize(const TargetPlan& plan) {
  PlanSummary summary{plan.target.name, plan.arena_bytes, plan.arena_lower_bound_bytes};
  for (const Node& node : plan.graph.nodes()) {
    if (!node.binding && !node.is<schema::Custom>()) ++summary.reference_steps[node.op().name()];
  }
  return summary;
}

}  // namespace

Bundle compile_in_memory(const Graph& graph, const Target& target) {
  PassContext unread;
  return {write_bundle(graph, {.plans = plan_for(graph, {target}, unread)}), "the compiled model"};
}

Executable::Executable(const Graph& graph, const Target& target)
    : bundle_(compile_in_memory(graph, target)), values_(numbered_activations(graph)) {}

std::vector<Array> Executable::run(std::span<const Array> inputs, const ValueObserver& observer) const {
  BundleSession session = take_session();
  const BundleObserver by_number = [&](const Observation& seen) { observer(*values_[seen.number], seen.tensor); };
  std::vector<Array> outputs = session.run(inputs, observer ? by_number : BundleObserver());
  const std::scoped_lock lock(mutex_);
  idle_sessions_.push_back(std::move(session));
  return outputs;
}

BundleSession Executable::take_session() const {
  if (const std::scoped_lock lock(mutex_); !idle_sessions_.empty()) {
    BundleSession session = std::move(idle_sessions_.back());
    idle_sessions_.pop_back();
    return session;
  }
  return BundleSession(bundle_);
}

BuiltBundle build_bundle(const Graph& graph, const BundleSettings& settings, PassContext& context) {
  BundleContents contents{.preprocessing = settings.preprocessing,
                          .provenance = settings.provenance,
                          .validation = record_validation(graph, settings)};
  contents.plans = plan_for(graph, settings.targets, context);  // only now, so that fewer copies of the weights coexist
  BuiltBundle built{.bytes = write_bundle(graph, contents)};
  for (const TargetPlan& plan : contents.plans) built.plans.push_back(summarize(plan));
  check_by_loading(built.bytes, contents.validation.has_value());
  return built;
}

}  // namespace nopal
