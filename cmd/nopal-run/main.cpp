// `nopal-run`: runs, validates and times a bundle, through the runtime's C API alone.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cmd/nopal-run/flags.h"
#include "cmd/nopal-run/outcome.h"
#include "cmd/nopal-run/results.h"
#include "formats/data/input_list.h"
#include "lib/support/console.h"
#include "lib/support/op_library.h"

namespace nopal {
namespace {

struct Samples {
  std::string list;
  std::vector<InputSpec> inputs;
  std::vector<ListedSample> files;
  std::vector<size_t> resets;  // the samples that start from zero state, besides the first

  std::vector<Array> load(size_t index) const { return load_listed_sample(files[index], inputs); }
  std::string origin(size_t index) const { return fmt::format("{}: sample {}", list, index); }
};

void set_timed_inputs(Runner& runner, const Samples& samples) {
  if (samples.files.empty()) return runner.set_inputs(runner.validation_inputs(), runner.path());
  std::vector<Array> inputs = samples.load(0);
  for (Array& input : inputs)
    input.bytes = Bytes::own(std::string(input.bytes.text()));  // or the first run would read it
  runner.set_inputs(std::move(inputs), samples.origin(0));
}

void write_results(Runner& runner, const Samples& samples, Outcome& outcome) {
  ResultFolder results(outcome.output_folder, runner.output_names());
  std::vector<Array> outputs(runner.info().output_count);
  for (size_t sample = 0; sample < samples.files.size(); ++sample) {
    if (sample == 0 || std::ranges::binary_search(samples.resets, sample)) runner.reset();
    runner.set_inputs(samples.load(sample), samples.origin(sample));
    runner.run();
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = runner.output(i);
    results.add(outputs);
    if (!runner.has_fixed_outputs()) {
      std::ranges::transform(outputs, std::back_inserter(outcome.output_shapes.emplace_back()), &Array::shape);
    }
  }
  results.commit();
}

int run(const RunFlags& flags) {
  const nopal_model_options options{.struct_size = sizeof options,
                                    .backend = flags.backend == "cpu" ? NOPAL_BACKEND_CPU : NOPAL_BACKEND_REFERENCE,
                                    .verify_weights = !flags.bench || flags.validate || !flags.output_dir.empty()};
  std::ranges::for_each(flags.op_packages, load_op_library);
  const Stopwatch loading;
  Runner runner(flags.model, options, flags.threads);
  Outcome outcome{.threads = flags.threads, .load_ms = loading.milliseconds(), .validated = flags.validate};
  if (const char* reason = runner.info().fallback_reason) {
    warn(fmt::format("running on the slow reference kernels: {}", reason));
  }

  Samples samples{.list = flags.input_list, .inputs = runner.input_specs()};
  if (!flags.input_list.empty()) samples.files = read_input_list(flags.input_list, samples.inputs, {}, &samples.resets);

  // Timing comes first, so that the first run really is the first.
  if (flags.bench || flags.profile) set_timed_inputs(runner, samples);
  if (flags.bench) outcome.timings = benchmark(runner, flags.duration);
  if (flags.profile) outcome.step_ms = profile(runner, flags.duration);
  if (flags.validate) outcome.difference = runner.validate();
  if (!flags.output_dir.empty() && !outcome.difference) {
    outcome.samples = samples.files.size();
    outcome.output_folder = flags.output_dir;
    write_results(runner, samples, outcome);
  }

  fmt::print("{}", flags.json ? to_json(outcome, runner) : to_text(outcome, runner));
  return outcome.difference ? exit_check_failed : exit_done;
}

}  // namespace
}  // namespace nopal

int main(int argc, char** argv) {
  return nopal::run_program([&] {
    const std::optional<nopal::RunFlags> flags = nopal::parse_run_flags(argc, argv);
    return flags ? nopal::run(*flags) : nopal::exit_done;
  });
}
