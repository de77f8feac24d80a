#include "cmd/nopal-run/flags.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <vector>

#include "lib/runtime/nopal.h"
#include "lib/support/error.h"
#include "lib/support/suggest.h"

namespace nopal {
namespace {

void declare(CLI::App& app, RunFlags& flags) {
  const CLI::Validator not_empty([](const std::string& path) { return path.empty() ? "the path is empty" : ""; }, "");
  app.set_version_flag("--version", fmt::format("nopal-run {}", nopal_version()));
  app.add_option("--model", flags.model, "The bundle")->type_name("B.nopal")->required()->check(not_empty);
  app.add_option("--input_list", flags.input_list,
                 "One sample a line: `file file2` or `name:=file name2:=file2`; a line `reset` zeroes the state")
      ->type_name("LIST")
      ->check(not_empty);
  app.add_option("--output_dir", flags.output_dir, "Run every sample, and write DIR/Result_N/NAME.raw as float32")
      ->type_name("DIR")
      ->check(not_empty);
  app.add_flag("--validate", flags.validate, "Replay the bundle's recorded run, and name the first step that differs");
  app.add_flag("--bench", flags.bench, "Time the list's first sample, or else the validation inputs");
  app.add_flag("--profile", flags.profile, "Time each step, on the same inputs");
  app.add_option("--duration", flags.duration, "How long to time for (default 1)")->type_name("SECONDS");
  app.add_option("--threads", flags.threads, "Threads to run on (default 1)")->type_name("N");
  app.add_option("--backend", flags.backend, "The tuned kernels, or the portable ones")->type_name("cpu|reference");
  app.add_option("--op_packages", flags.op_packages, "Load custom operators from these libraries")
      ->type_name("LIB.so[,LIB.so...]")
      ->delimiter(',')
      ->check(not_empty);
  app.add_flag("--json", flags.json, "Print one JSON object");
}

// A misspelt flag explains a failure better than the required flag that then seems to be missing.
Error usage_error(const CLI::App& app, const CLI::ParseError& error) {
  std::vector<std::string> choices;
  for (const CLI::Option* option : app.get_options()) choices.push_back(option->get_name());
  for (const std::string& word : app.remaining()) {
    if (word.starts_with('-')) return Error("there is no flag '{}'", word).advise("{}", suggest(word, choices));
  }
  return Error("{}", error.what()).advise("see `nopal-run --help`");
}

void check_values(const RunFlags& flags) {
  const std::vector<std::string> backends = {"cpu", "reference"};
  if (flags.backend == "vulkan") throw Error("--backend vulkan is not in this build").advise("use cpu or reference");
  if (std::ranges::find(backends, flags.backend) == backends.end()) {
    throw Error("'{}' is not a backend", flags.backend).advise("{}", suggest(flags.backend, backends));
  }
  if (flags.threads < 1 || flags.threads > NOPAL_MAX_THREADS) {
    throw Error("--threads is {}", flags.threads).advise("give a number from 1 to {}", NOPAL_MAX_THREADS);
  }
  if (!std::isfinite(flags.duration) || flags.duration < 0) {
    throw Error("--duration is {}", flags.duration).advise("give a number of seconds, 0 or more");
  }
}

void check_combination(const RunFlags& flags) {
  const bool is_timed = flags.bench || flags.profile;
  if (!flags.output_dir.empty() && flags.input_list.empty()) {
    throw Error("--output_dir has no samples to run").advise("give them with --input_list");
  }
  if (!flags.input_list.empty() && flags.output_dir.empty() && !is_timed) {
    throw Error("nothing would use --input_list").advise("add --output_dir to keep the results, or --bench to time it");
  }
  if (flags.output_dir.empty() && !flags.validate && !is_timed) {
    throw Error("there is nothing to do")
        .advise("add --input_list with --output_dir, or --validate, --bench or --profile");
  }
}

}  // namespace

std::optional<RunFlags> parse_run_flags(int argc, char** argv) {
  RunFlags flags;
  CLI::App app("Runs, checks and times a Nopal bundle on this device.", "nopal-run");
  declare(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw usage_error(app, error);
  }
  check_values(flags);
  check_combination(flags);
  return flags;
}

}  // namespace nopal
