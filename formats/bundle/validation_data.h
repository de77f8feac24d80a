// A recorded run, as the compiler holds it. See Validation in schemas/bundle.fbs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/runtime/digest.h"

namespace nopal {

struct InputRange {
  float lowest = -1;
  float highest = 1;
};

struct ValidationData {
  uint64_t seed = 0;
  std::vector<InputRange> ranges;          // for each input
  std::map<std::string, int64_t> symbols;  // by name
  std::vector<runtime::Digest> digests;    // for each output of each step
  float tolerance = 0;
};

}  // namespace nopal
