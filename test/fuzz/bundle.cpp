// With native code off, any bytes are safe to load and run. The checksums are repaired, to get past them.
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "lib/runtime/session.h"
#include "lib/runtime/validate.h"
#include "test/lib/runtime/handles.h"

namespace nopal::test {
namespace {

// A sound bundle may ask for any amount of memory and time, which a caller can see before it makes a session.
constexpr uint64_t most_arena_bytes = 1 << 16;

void load_and_run(std::string bundle) {
  if (bundle.size() >= sizeof(format::Header)) reseal(bundle, header_of(bundle));
  runtime::Model model;
  if (model.load(std::as_bytes(std::span(bundle)), {.native_code = false}) != NOPAL_OK) return;
  if (model.plan().arena_bytes() > most_arena_bytes) return;

  const Handles handles(bundle, {.no_native_code = true});
  if (handles.status != NOPAL_OK) return;
  runtime::Session session(model);
  size_t step = 0;
  if (session.start(1) != NOPAL_OK || runtime::validate(session, step) == NOPAL_OK) return;
  static_cast<void>(session.execute());  // validation stops at the first difference, and this goes on to the end
}

}  // namespace
}  // namespace nopal::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  nopal::test::load_and_run({reinterpret_cast<const char*>(data), size});
  return 0;
}
