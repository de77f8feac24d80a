#include "formats/onnx/size_ledger.h"

#include "lib/ir/blocks.h"
#include "lib/support/error.h"
#include "lib/support/suggest.h"

namespace nopal::importer {

SizeLedger::SizeLedger(std::set<std::string> input_names, std::vector<Symbol> dims)
    : inner_dims_(std::move(dims)), known_names_(std::move(input_names)) {
  std::erase_if(inner_dims_, [&](const Symbol& dim) { return known_names_.contains(dim.name); });
  for (const std::string& name : known_names_) times_used_[name] = 1;
}

std::optional<Symbol> SizeLedger::given(const std::string& name) {
  known_names_.insert(name);
  const auto found = std::ranges::find(inner_dims_, name, &Symbol::name);
  return found != inner_dims_.end() ? std::optional(*found) : std::nullopt;
}

std::string SizeLedger::unused_name(const std::string& name) {
  const int times = ++times_used_[name];
  return times == 1 ? name : unused_name(fmt::format("{}.{}", name, times));
}

void SizeLedger::record(const Source& source, const Node& set_size) {
  if (source.tensor != nullptr) setters_[{source.tensor, source.position}] = {&set_size, source.offset};
}

std::optional<Dim> SizeLedger::size_of(const Source& source, const Graph& graph) const {
  const auto found = setters_.find({source.tensor, source.position});
  if (found == setters_.end()) return std::nullopt;
  const auto [setter, offset] = found->second;
  const bool still_holds = lies_within(block_of(graph.nodes().back().output()), setter->block());
  return still_holds ? std::optional(setter->dims().front() + (source.offset - offset)) : std::nullopt;
}

void SizeLedger::expect_all_used() const {
  for (const Symbol& dim : inner_dims_) {
    if (known_names_.contains(dim.name)) continue;
    throw Error("--dim: the model has no dimension named '{}'", dim.name)
        .advise("{}", known_names_.empty() ? "all its sizes are fixed: export the model with dynamic axes"
                                           : suggest(dim.name, std::vector(known_names_.begin(), known_names_.end())));
  }
}

}  // namespace nopal::importer
