// Any bytes, as an ONNX model, get through the importer and the passes, or are refused for a fault of their own.
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "formats/onnx/import.h"
#include "lib/support/error.h"
#include "passes/pipeline.h"
#include "test/fuzz/scratch.h"

namespace nopal::test {
namespace {

bool mentions(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

void import_and_optimize(std::string_view model) {
  static const Scratch scratch;
  ImportOptions options;
  for (const char* symbol : {"batch", "length", "depth", "height", "width"}) {  // those of the random graphs
    if (mentions(model, symbol)) options.dims.push_back({symbol, 1, 24});
  }
  try {
    Graph graph = import_onnx(scratch.write("model.onnx", model), options);
    PassContext context;
    optimize(graph, context);
  } catch (const Error& error) {
    if (mentions(error.advice(), "a bug in Nopal") || mentions(error.what(), "a rewrite would")) throw;
  }
}

}  // namespace
}  // namespace nopal::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  nopal::test::import_and_optimize({reinterpret_cast<const char*>(data), size});
  return 0;
}
