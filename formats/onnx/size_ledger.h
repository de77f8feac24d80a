// The names of a model's sizes, and the bounds that --dim gives to those inside it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/ir/graph.h"
#include "lib/ir/symbolic.h"

namespace nopal::importer {

// An element of a tensor, plus a constant.
struct Source {
  const Value* tensor = nullptr;
  int64_t position = 0;
  int64_t offset = 0;
};

class SizeLedger {
 public:
  SizeLedger() = default;
  SizeLedger(std::set<std::string> input_names, std::vector<Symbol> dims);

  // What --dim says of an inner size of that name. Asking makes the name a known one.
  std::optional<Symbol> given(const std::string& name);

  // The name itself, or one made from it if a symbol has it already.
  std::string unused_name(const std::string& name);

  // So that a number has one symbol however often it is used. One that was set in a block is gone once that has ended.
  void record(const Source& source, const Node& set_size);
  std::optional<Dim> size_of(const Source& source, const Graph& graph) const;

  // Throws if --dim names what is neither an input's size nor has been asked for.
  void expect_all_used() const;
  const std::vector<Symbol>& inner_dims() const { return inner_dims_; }

 private:
  std::vector<Symbol> inner_dims_;
  std::set<std::string> known_names_;
  std::map<std::string, int> times_used_;
  std::map<std::pair<const Value*, int64_t>, std::pair<const Node*, int64_t>> setters_;  // with their sources' offsets
};

}  // namespace nopal::importer
