// `nopal targets`: the machines that --target may name.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "cmd/nopal/commands.h"
#include "lib/targets/target.h"

namespace nopal {
namespace {

void print_targets_as_json() {
  nlohmann::ordered_json targets = nlohmann::ordered_json::array();
  for (const Target& target : known_targets()) {
    targets.push_back({{"name", target.name},
                       {"description", target.description},
                       {"architecture", target.architecture},
                       {"features", target.features},
                       {"l1_bytes", target.l1_bytes},
                       {"l2_bytes", target.l2_bytes}});
  }
  fmt::print("{}\n", nlohmann::ordered_json{{"host", host_target().name}, {"targets", targets}}.dump(2));
}

void print_targets_as_table() {
  for (const Target& target : known_targets()) fmt::print("{:<20} {}\n", target.name, target.description);
  fmt::print("{:<20} The best that this machine runs: {}\n", "host", host_target().name);
}

}  // namespace

Command add_targets(CLI::App& app) {
  CLI::App* flags = app.add_subcommand("targets", "List the machines that a bundle can be planned for");
  const auto json = std::make_shared<bool>();
  flags->add_flag("--json", *json, "Print JSON");
  return {flags, [json] {
            if (*json) {
              print_targets_as_json();
            } else {
              print_targets_as_table();
            }
            return exit_done;
          }};
}

}  // namespace nopal
