// The AArch64 kernels, under qemu-user: one bundle holds every case, and must replay what this machine recorded.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>

#include "calibrators/executable.h"
#include "lib/ir/text.h"
#include "lib/support/files.h"
#include "test/lib/kernels/cases.h"
#include "test/support/catch.h"

namespace nopal {

// Hidden, because it needs the cross-built runner. CMake registers it as a test of its own.
TEST_CASE("the AArch64 kernels give the same bits", "[.][aarch64]") {
  const Graph graph = parse_graph(fmt::format("{}", fmt::join(kernel_cases(), "")));
  PassContext context;
  const BuiltBundle bundle =
      build_bundle(graph, {.targets = {find_target("armv8.2-a-dotprod")}, .exact = true}, context);
  REQUIRE(bundle.plans[0].reference_steps.empty());
  write_file("aarch64.nopal", bundle.bytes.view());

  for (const int threads : {1, 3}) {
    const std::string command = fmt::format(
        "qemu-aarch64 -cpu cortex-a76 '{}' --model aarch64.nopal --validate --json --threads {} >aarch64.json",
        NOPAL_AARCH64_RUNNER, threads);
    const int status = std::system(command.c_str());  // NOLINT(concurrency-mt-unsafe, cert-env33-c)
    const std::string report(read_file("aarch64.json").text());
    INFO(report);
    CHECK(status == 0);
    CHECK_THAT(report, ContainsSubstring("\"armv8.2-a-dotprod\""));
  }
}

}  // namespace nopal
