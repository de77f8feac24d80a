// The subcommands of `nopal`, one file each. Each declares its flags and returns the work to do once they are parsed.
#pragma once

#include <CLI/CLI.hpp>

#include <functional>

#include "lib/support/console.h"

namespace nopal {

struct Command {
  const CLI::App* flags;
  std::function<int()> run;  // gives the exit status, or throws an Error
};

Command add_convert(CLI::App& app);
Command add_diff(CLI::App& app);
Command add_inspect(CLI::App& app);
Command add_targets(CLI::App& app);

}  // namespace nopal
