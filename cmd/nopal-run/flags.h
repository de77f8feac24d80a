// nopal-run's command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace nopal {

struct RunFlags {
  std::string model;
  std::string input_list;
  std::string output_dir;
  std::string backend = "cpu";
  std::vector<std::string> op_packages;
  int threads = 1;
  double duration = 1;
  bool validate = false;
  bool bench = false;
  bool profile = false;
  bool json = false;
};

// Gives nothing once it has printed the help or the version. Throws an Error for flags that make no sense.
std::optional<RunFlags> parse_run_flags(int argc, char** argv);

}  // namespace nopal
