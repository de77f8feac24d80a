// The machines that a bundle can be planned for.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nopal {

struct Target {
  std::string name;
  std::string description;
  std::string architecture;           // "x86_64" or "aarch64"
  std::vector<std::string> features;  // names from lib/runtime/cpu_features.h
  int64_t l1_bytes = 0;               // data caches of one core, which set the kernels' blocking
  int64_t l2_bytes = 0;
};

// Those of an architecture are listed best first.
std::span<const Target> known_targets();

// The best known target that this CPU can run, or else reference_target().
const Target& host_target();

// Has no features, and so no tuned kernels.
const Target& reference_target();

// A known name, "host" or "reference". Otherwise throws an Error that suggests the nearest name.
const Target& find_target(std::string_view name);

}  // namespace nopal
