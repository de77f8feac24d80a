// With native code off, any bytes are safe to load and run. The checksums are repaired, to get past them.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "lib/runtime/runs.h"
#include "lib/runtime/state.h"
#include "lib/runtime/validate.h"
#include "test/lib/runtime/handles.h"

namespace nopal::test {
namespace {

// A sound bundle may ask for any amount of memory and time, which a caller can see before it makes a session.
constexpr uint64_t most_arena_bytes = 1 << 16;
constexpr int64_t most_iterations = 256;

// Were all the loops nested. A bound need not rise with its symbols, so only a constant or a bare symbol is trusted.
int64_t iterations_at_most(const schema::Program& program) {
  int64_t product = 1;
  for (const schema::Step* step : *program.steps()) {
    if (step->op()->primitive_type() != schema::Primitive::Loop) continue;
    const schema::Dim& bound = *program.dims()->Get(step->dims()->Get(0));
    if (bound.kind() > schema::DimKind::symbol) return INT64_MAX;
    const int64_t most =
        bound.kind() == schema::DimKind::symbol ? program.symbols()->Get(bound.a())->upper() : bound.a();
    product = compute(DimOp::multiply, product, std::max<int64_t>(most, 1));
  }
  return product;
}

// Twice, at the sizes that the session starts with.
void feed_state_back(const runtime::Model& model) {
  runtime::Session session(model);
  runtime::State state(session);
  if (model.program().state_count() == 0 || session.start(1) != NOPAL_OK || state.start() != NOPAL_OK) return;
  const auto shape_of_input = [&](size_t i) { return runtime::shape_of(session.input(i)); };
  for (int run = 0; run < 2; ++run) {
    if (state.resize(shape_of_input) != NOPAL_OK || state.execute() != NOPAL_OK) return;
  }
}

void load_and_run(std::string bundle) {
  if (bundle.size() >= sizeof(format::Header)) reseal(bundle, header_of(bundle));
  runtime::Model model;
  if (model.load(std::as_bytes(std::span(bundle)), {.native_code = false}) != NOPAL_OK) return;
  if (model.plan().arena_bytes() > most_arena_bytes || iterations_at_most(model.program()) > most_iterations) return;

  const Handles handles(bundle, {.no_native_code = true});
  if (handles.status != NOPAL_OK) return;
  feed_state_back(model);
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
