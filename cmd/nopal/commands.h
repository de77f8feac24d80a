// The subcommands of `nopal`, one file each. Each declares its flags and returns the work to do once they are parsed.
#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <string_view>

namespace nopal {

inline constexpr int exit_done = 0;
inline constexpr int exit_check_failed = 1;
inline constexpr int exit_bad_input = 2;

struct Command {
  const CLI::App* flags;
  std::function<int()> run;  // gives the exit status, or throws an Error
};

// On standard error.
void warn(std::string_view message);

Command add_convert(CLI::App& app);
Command add_diff(CLI::App& app);
Command add_inspect(CLI::App& app);
Command add_targets(CLI::App& app);

}  // namespace nopal
