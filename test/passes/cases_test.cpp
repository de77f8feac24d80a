// Runs the files in cases/, one for each pass. Each holds several cases of this form:
//
//   # case: what it shows
//   # passes: fold_affine simplify     (optional; by default, the pass that the file is named after)
//   a graph, as in lib/ir/text.h
//   # expect                           (or "# expect no change")
//   its nodes afterwards
//   # declined %y: the reason          (one for each that the passes should give)
//
// The graph must also compute the same before and after.
#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "lib/ir/text.h"
#include "lib/support/files.h"
#include "passes/pipeline.h"
#include "test/passes/execution.h"
#include "test/support/catch.h"

namespace nopal::test {
namespace {

struct TextCase {
  std::string title, passes, graph, expected, declined;
  bool expects_no_change = false;
};

std::vector<TextCase> read_cases(const std::filesystem::path& path) {
  std::vector<TextCase> cases;
  std::istringstream lines{std::string(read_file(path).text())};
  bool is_expectation = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("# case: ")) {
      cases.push_back({.title = line.substr(line.find(':') + 2), .passes = path.stem()});
      is_expectation = false;
    } else if (line.empty()) {
      continue;
    } else if (line.starts_with("# passes: ")) {
      cases.at(cases.size() - 1).passes = line.substr(line.find(':') + 2);
    } else if (line.starts_with("# expect")) {
      cases.at(cases.size() - 1).expects_no_change = line == "# expect no change";
      is_expectation = true;
    } else {
      TextCase& last = cases.at(cases.size() - 1);
      (line.starts_with("# declined ") ? last.declined : is_expectation ? last.expected : last.graph) += line + '\n';
    }
  }
  return cases;
}

void run_named_passes(const std::string& names, Graph& graph, PassContext& context) {
  std::istringstream words(names);
  for (std::string name; words >> name;) {
    if (name == "optimize") {
      optimize(graph, context);
    } else if (name == "optimize_quantized") {
      optimize_quantized(graph, context);
    } else {
      run_pass(name, graph, context);
    }
  }
}

void run_case(const TextCase& text) {
  const Graph before = parse_graph(text.graph);
  Graph after = before.clone();
  PassContext context;
  run_named_passes(text.passes, after, context);

  const PrintOptions nodes{.nodes_only = true};
  CHECK(to_string(after, nodes) == (text.expects_no_change ? to_string(before, nodes) : text.expected));
  std::string declined;
  for (const Declined& entry : context.declined) declined += "# declined %" + entry.tensor + ": " + entry.reason + '\n';
  CHECK(declined == text.declined);
  check_same_meaning(before, after);
}

}  // namespace

TEST_CASE("passes rewrite their text cases as expected") {
  const std::filesystem::directory_iterator folder(NOPAL_SOURCE_DIR "/test/passes/cases");
  const std::set<std::filesystem::path> files(begin(folder), end(folder));
  REQUIRE_FALSE(files.empty());
  for (const std::filesystem::path& file : files) {
    DYNAMIC_SECTION(file.stem().string()) {
      for (const TextCase& text : read_cases(file)) {
        DYNAMIC_SECTION(text.title) { run_case(text); }
      }
    }
  }
}

}  // namespace nopal::test
