#include "cmd/nopal/convert_summary.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

#include "lib/support/printable.h"
#include "lib/support/size_text.h"

namespace nopal {
namespace {

void print_line(std::string_view title, std::string_view text) { fmt::print("  {:<10} {}\n", title, printable(text)); }

// "53 conv-BN, 16 residual"
std::string counts_text(const std::map<std::string, int>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name);
  return text.empty() ? "none" : text;
}

void print_layers(std::string_view title, const NarrowedLayers& layers, std::string_view kind) {
  const std::vector<FloatLayer>& floats = layers.left;
  print_line(title, fmt::format("{} of {} {}", layers.count, layers.count + floats.size(), kind));
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const FloatLayer& layer : floats) names_by_reason[layer.reason].push_back(layer.name);
  for (const auto& [reason, names] : names_by_reason) {
    const std::string more = names.size() > 1 ? fmt::format(" (and {} more)", names.size() - 1) : "";
    print_line("in float", fmt::format("'{}'{}: {}", names.front(), more, reason));
  }
}

void print_precisions(const ConvertSummary& summary) {
  if (summary.kept.count + summary.kept.left.size() > 0)
    print_layers("kept", summary.kept, "layers that the model quantizes run on integers, with its own scales");
  if (const auto& quantized = summary.quantized)
    print_layers("int8", {quantized->integer_layers, quantized->float_layers}, "convolutions and matmuls");
  if (const auto& narrowed = summary.narrowed) {
    print_layers(narrowed->weights, narrowed->layers,
                 narrowed->weights == "fp16" ? "convolutions, matmuls and tables"
                                             : "convolutions and matmuls, with inputs rounded at run time");
  }
}

void print_plans(const std::vector<PlanSummary>& plans) {
  for (const PlanSummary& plan : plans) {
    std::string kernels = "tuned kernels only";
    if (&plan == &plans.back()) {
      kernels = plans.size() == 1 ? "slow, portable kernels only" : "slow, portable kernels for any other CPU";
    } else if (!plan.reference_steps.empty()) {
      kernels = "on slow reference kernels: " + counts_text(plan.reference_steps);
    }
    print_line("plan", fmt::format("{}: arena {} (lower bound {}); {}", plan.target, size_text(plan.arena_bytes),
                                   size_text(plan.arena_lower_bound_bytes), kernels));
  }
}

void print_agreement(const ConvertSummary::Quantized& quantized) {
  const Comparison& comparison = quantized.comparison;
  if (const std::vector<std::string>& masks = comparison.mask_inputs; !masks.empty())
    print_line("padding",
               fmt::format("calibration ignores the positions that '{}' hides", fmt::join(masks, "' with '")));
  if (comparison.outputs.empty()) return;
  const TensorDifference& worst = *std::ranges::min_element(comparison.outputs, {}, &TensorDifference::sqnr_db);
  std::string text = worst.not_finite > 0 ? "NaN or infinity"
                     : worst.identical()  ? "identical"
                                          : fmt::format("SQNR {:.1f} dB", worst.sqnr_db);
  text += fmt::format(" at {}'{}'", comparison.outputs.size() > 1 ? "the worst output, " : "", worst.name);
  if (const auto& same = comparison.agreement)
    text += fmt::format("; same top class on {} of {}", same->hits, same->total);
  print_line("vs float", text);
  print_line("", fmt::format("on {} of the {} calibration samples, which flatters: run `nopal diff` on others",
                             comparison.samples, quantized.calibration_samples));
}

}  // namespace

void print_summary(const ConvertSummary& summary) {
  const auto bundle_bytes = static_cast<int64_t>(summary.bundle.bytes.size());
  const double shrunk = static_cast<double>(summary.model_bytes) / static_cast<double>(bundle_bytes);
  fmt::print("{} -> {}\n", printable(summary.input), printable(summary.output));
  print_line("size", fmt::format("{} -> {}{}", size_text(summary.model_bytes), size_text(bundle_bytes),
                                 shrunk > 1.1 ? fmt::format(" ({:.2f} times smaller)", shrunk) : ""));
  print_line("fusions", counts_text(summary.fusions));
  for (const auto& [output, input] : summary.states) print_line("state", fmt::format("'{}' -> '{}'", output, input));
  print_precisions(summary);
  print_plans(summary.bundle.plans);
  if (summary.quantized) print_agreement(*summary.quantized);
}

}  // namespace nopal
