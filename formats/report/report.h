// What `nopal diff` found, as text for a terminal and as the JSON of schemas/report.schema.json.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/report/comparison.h"
#include "formats/report/gate.h"

namespace nopal {

struct Report {
  // As the user named them. `labels` is empty if there were none.
  std::string model;
  std::string bundle;
  std::string data;
  std::string labels;

  Comparison comparison;
  std::optional<Gate> gate;
  std::vector<std::string> warnings;
};

// Without the warnings, which belong on standard error. Of many layers, it shows only the worst.
std::string to_text(const Report& report);

std::string to_json(const Report& report);

}  // namespace nopal
