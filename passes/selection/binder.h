// What every part of kernel selection uses: a way to name a kernel of one instruction set, and to say why there is
// none.
#pragma once

#include <fmt/core.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lib/ir/graph.h"
#include "lib/kernels/params.h"

namespace nopal {

struct MaybeBinding : std::optional<Binding> {
  using optional::optional;

  const char* why_not = "there is no tuned kernel for this primitive";
};

// The reason is a static text, which `nopal inspect` shows.
inline MaybeBinding untuned(const char* reason) {
  MaybeBinding none;
  none.why_not = reason;
  return none;
}

class Binder {
 public:
  explicit Binder(std::string_view instruction_set) : suffix_(instruction_set) {}

  std::string routine(std::string_view name) const { return fmt::format("{}.{}", name, suffix_); }

  template <class Params>
  Binding bind(std::string_view driver, const Params& params, std::vector<std::string> helpers = {}) const {
    static_assert(std::has_unique_object_representations_v<Params>, "padding would put stray bytes in the bundle");
    helpers.insert(helpers.begin(), routine(driver));
    return {routine(driver), std::move(helpers), Bytes::own(std::array{params}), kernels::state_bytes};
  }

 private:
  std::string_view suffix_;
};

}  // namespace nopal
