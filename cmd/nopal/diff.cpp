// `nopal diff`: runs a float model and its bundle on the same data, reports how they differ, and gates on accuracy.
#include <fmt/format.h>
#include <oneapi/tbb/global_control.h>

#include <cmath>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "calibrators/compare.h"
#include "calibrators/input_specs.h"
#include "calibrators/provenance.h"
#include "cmd/nopal/commands.h"
#include "cmd/nopal/model_flags.h"
#include "formats/data/within.h"
#include "formats/onnx/import.h"
#include "formats/report/report.h"
#include "lib/support/files.h"
#include "passes/pipeline.h"

namespace nopal {
namespace {

struct DiffFlags {
  std::string model, bundle, data, labels, preprocess, json;
  std::optional<double> max_drop;
  std::optional<int> max_samples;
  int threads = 0;

  bool prints_json() const { return json == "-" || json == "/dev/stdout"; }
};

void check_diff_flags(const DiffFlags& flags) {
  if (flags.max_drop && (std::isnan(*flags.max_drop) || *flags.max_drop < 0 || *flags.max_drop > 100)) {
    throw Error("--max-drop is {}", *flags.max_drop).advise("give percentage points from 0 to 100, such as 0.5");
  }
  if (flags.json.empty() || flags.prints_json()) return;
  for (const std::string& source : {flags.model, flags.bundle, flags.data, flags.labels, flags.preprocess}) {
    std::error_code missing;
    if (!std::filesystem::equivalent(source, flags.json, missing)) continue;
    throw Error("{}: the report would overwrite what it is made from", flags.json).advise("name another --json");
  }
  check_writable(flags.json);
}

void add_warning(Report& report, const std::string& text) {
  warn(text);
  report.warnings.push_back(text);
}

Graph import_float_model(const Bundle& bundle, ImportReport& imported, Report& report) {
  // Under another config, a name could stand for a tensor that is fused further, or less far.
  const ModelSettings settings = recorded_settings(bundle, report.model);
  Graph model = import_onnx(report.model, settings.import, &imported);
  PassContext context{.config = settings.config};
  optimize(model, context);
  expect_same_ports(model, bundle);
  const std::string recorded = provenance_entry(bundle, model_hash_key);
  if (!recorded.empty() && recorded != hash_text(imported.model_hash)) {
    add_warning(report, fmt::format("{} was converted from another model than {}, or from another version of it",
                                    report.bundle, report.model));
  }
  return model;
}

std::optional<Preprocessing> choose_preprocessing(const DiffFlags& flags, const Bundle& bundle) {
  std::optional<Preprocessing> given;
  if (!flags.preprocess.empty()) given = load_preprocessing(flags.preprocess);
  if (bundle.preprocessing().empty()) return given;
  const Preprocessing recorded = within(bundle.name(), [&] { return parse_preprocessing(bundle.preprocessing()); });
  if (given && *given != recorded) {
    throw Error("--preprocess {} is not what {} records: {}", flags.preprocess, bundle.name(), bundle.preprocessing())
        .advise("leave --preprocess out, or convert the model again with it");
  }
  return recorded;
}

Dataset open_data(const DiffFlags& flags, const Graph& model, const ImportReport& imported, const Bundle& bundle,
                  Report& report) {
  Dataset data(flags.data, input_specs(model), choose_preprocessing(flags, bundle), imported.removed_inputs,
               sample_order(model));
  for (const std::string& warning : data.warnings()) add_warning(report, warning);
  const std::string calibration = provenance_entry(bundle, calibration_hash_key);
  if (!calibration.empty() && calibration == hash_text(data.content_hash())) {
    add_warning(report, fmt::format("{} is the data that the bundle was calibrated on, so the figures may flatter it",
                                    flags.data));
  }
  return data;
}

Bundle open_bundle(const DiffFlags& flags) {
  if (is_bundle(read_file(flags.model))) {
    throw Error("{}: it is a bundle, where the ONNX model belongs", flags.model)
        .advise("write `nopal diff M.onnx B.nopal`");
  }
  return Bundle::open(flags.bundle);
}

int diff(const DiffFlags& flags) {
  Report report{.model = flags.model, .bundle = flags.bundle, .data = flags.data};
  const Bundle bundle = open_bundle(flags);
  if (!bundle.fallback_reason().empty()) {
    add_warning(report,
                fmt::format("{} runs on the slow reference kernels here: {}; add host to convert's --target to get "
                            "the same figures hundreds of times sooner",
                            flags.bundle, bundle.fallback_reason()));
  }
  ImportReport imported;
  const Graph model = import_float_model(bundle, imported, report);
  const std::optional<ClassScores> scores = find_class_scores(model);
  if (flags.max_drop && !scores) {
    throw Error("{}: no output is a row of class scores, so --max-drop has nothing to gate on", flags.model)
        .advise("leave it out, and judge by the outputs' SQNR in --json");
  }

  const Dataset data = open_data(flags, model, imported, bundle, report);
  CompareOptions options{.layers = true};
  if (flags.max_samples) options.most_samples = *flags.max_samples;
  if (!flags.labels.empty()) {
    options.labels = read_labels(flags.labels, data);
  } else if (scores) {
    options.labels = labels_from_folders(data, scores->class_count);
  }
  if (options.labels) report.labels = options.labels->source;

  report.comparison = compare(model, bundle, data, options);
  if (flags.max_drop) report.gate = judge(report.comparison, *flags.max_drop);
  if (!flags.json.empty() && !flags.prints_json()) write_file(flags.json, to_json(report));
  fmt::print("{}", flags.prints_json() ? to_json(report) : to_text(report));
  return report.gate && !report.gate->passed() ? exit_check_failed : exit_done;
}

}  // namespace

Command add_diff(CLI::App& app) {
  const auto flags = std::make_shared<DiffFlags>();
  CLI::App* command = app.add_subcommand("diff", "Measure a bundle against its float model");
  const auto add_flag = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type)->check(not_empty);
  };
  add_flag("model", flags->model, "M.onnx", "The model")->required();
  add_flag("bundle", flags->bundle, "B.nopal", "The bundle that was converted from it")->required();
  add_flag("--data", flags->data, "DATA",
           "Samples: a folder of pictures, WAV, .npy, .npz or .pb files, one such file, or a list")
      ->required();
  add_flag("--labels", flags->labels, "FILE", "Lines of FILE CLASS, for top-1 and top-5");
  add_flag("--max-drop", flags->max_drop, "POINTS", "Fail if top-1, or without labels agreement, falls by more");
  add_flag("--json", flags->json, "FILE", "Also write the report as JSON; with -, print only that");
  add_flag("--preprocess", flags->preprocess, "imagenet|FILE.json",
           "For pictures or recordings, if the bundle records none");
  add_flag("--max-samples", flags->max_samples, "N", "Use only so many, spread evenly")
      ->check(CLI::Range(1, 1 << 30).description(""));
  add_flag("--threads", flags->threads, "N", "By default, one a core; the figures don't depend on it")
      ->check(CLI::Range(1, 1024).description(""));
  add_op_package_flag(*command);

  return {command, [flags] {
            check_diff_flags(*flags);
            std::optional<tbb::global_control> thread_limit;
            if (flags->threads > 0) thread_limit.emplace(tbb::global_control::max_allowed_parallelism, flags->threads);
            return diff(*flags);
          }};
}

}  // namespace nopal
