// `nopal`: picks the subcommand, and turns every failure into a message and an exit status.
#include <fmt/core.h>

#include <cstdio>
#include <exception>
#include <new>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "cmd/nopal/commands.h"
#include "lib/support/error.h"
#include "lib/support/printable.h"
#include "lib/support/suggest.h"

namespace nopal {
namespace {

int fail(const std::string& message, const std::string& advice = {}) {
  std::istringstream lines("error: " + message + (advice.empty() ? "" : "\n  " + advice));
  for (std::string line; std::getline(lines, line);) fmt::print(stderr, "{}\n", printable(line));
  return exit_bad_input;
}

// A misspelt word explains a failure better than the required flag that then seems to be missing.
Error usage_error(const CLI::App& app, const CLI::ParseError& error) {
  std::vector<std::string> choices;
  if (app.get_subcommands().empty()) {
    for (const CLI::App* command : app.get_subcommands({})) choices.push_back(command->get_name());
    if (app.remaining().empty()) return Error("no command was given").advise("see `nopal --help`");
    const std::string word = app.remaining().front();
    return Error("'{}' is not a command", word).advise("{}", suggest(word, choices));
  }
  const CLI::App& command = *app.get_subcommands().front();
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional()) choices.push_back(option->get_name());
  }
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with('-')) continue;
    return Error("`nopal {}` has no flag '{}'", command.get_name(), word).advise("{}", suggest(word, choices));
  }
  return Error("{}", error.what()).advise("see `nopal {} --help`", command.get_name());
}

int run(int argc, char** argv) {
  CLI::App app("Compiles ONNX models into small, fast bundles for phones and boards.", "nopal");
  app.set_version_flag("--version", "nopal " NOPAL_VERSION);
  app.require_subcommand(1);
  const std::vector<Command> commands = {
      add_convert(app),
      add_diff(app),
      add_inspect(app),
      add_targets(app),
  };

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    throw usage_error(app, error);
  }
  const int status = std::ranges::find(commands, app.get_subcommands().front(), &Command::flags)->run();
  if (std::fflush(stdout) != 0) throw Error("the results could not be written to standard output");
  return status;
}

}  // namespace

void warn(std::string_view message) { fmt::print(stderr, "warning: {}\n", printable(message)); }

}  // namespace nopal

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if standard error is unwritable
  try {
    return nopal::run(argc, argv);
  } catch (const nopal::Error& error) {
    return nopal::fail(error.what(), error.advice());
  } catch (const std::bad_alloc&) {
    return nopal::fail("out of memory", "try smaller input sizes, or fewer --threads");
  } catch (const std::exception& error) {
    return nopal::fail(error.what());
  }
}
