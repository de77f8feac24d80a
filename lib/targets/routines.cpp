#include "lib/targets/routines.h"

#include "lib/kernels/routine_table.h"
#include "lib/support/error.h"

namespace nopal {

std::span<const std::byte> routine_code(std::string_view name) {
  for (const kernels::BuiltRoutine* routine = kernels::built_routines; routine->name != nullptr; ++routine) {
    if (routine->name == name) return std::as_bytes(std::span(routine->code, routine->bytes));
  }
  throw Error("this build of Nopal has no routine '{}'", name);
}

}  // namespace nopal
