#include "formats/data/tensor_sets.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "formats/data/match_inputs.h"
#include "formats/data/text_lines.h"
#include "formats/data/within.h"
#include "formats/onnx/tensor_file.h"

namespace nopal {
namespace {

using Path = std::filesystem::path;

std::optional<size_t> number_in_name(const Path& file, std::string_view prefix) {
  return number_between(lower_case(file.filename().string()), prefix, ".pb");
}

class TensorSetSource final : public DataSource {
 public:
  TensorSetSource(Path folder, const SampleFiles& files, std::span<const RemovedInput> removed)
      : folder_(std::move(folder)), removed_(removed.begin(), removed.end()) {
    std::map<std::string, std::vector<Path>> by_folder;
    for (const std::string& name : files.names) by_folder[Path(name).parent_path().string()].push_back(folder_ / name);
    sets_.assign(by_folder.begin(), by_folder.end());
    count = sets_.size();
    warnings = files.warnings;
  }

  std::string name(size_t item) const override { return sets_[item].first.empty() ? "." : sets_[item].first; }
  std::string place(size_t item, size_t /*input*/) const override { return (folder_ / sets_[item].first).string(); }

  std::vector<Array> read(size_t item, std::span<const InputSpec> inputs) const override {
    const std::vector<Path> paths = files_by_slot(item, inputs);
    std::vector<Array> arrays;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (paths[slot].empty()) {
        throw Error("{}: it has no tensor for input '{}'", place(item, slot), inputs[slot].name)
            .advise("give an input_K.pb for each of the model's inputs, numbered from 0");
      }
      const Array tensor = read_onnx_tensor(paths[slot]);
      arrays.push_back(within(paths[slot].string(), [&] { return fit_to_input(tensor, inputs[slot]); }));
    }
    for (size_t i = 0; i < removed_.size(); ++i) {
      const Path& path = paths[inputs.size() + i];
      if (path.empty() || !removed_[i].value) continue;
      const Array tensor = read_onnx_tensor(path);
      within(path.string(), [&] { expect_pinned_value(tensor, removed_[i]); });
    }
    return arrays;
  }

  std::vector<Path> files() const override {
    std::vector<Path> all;
    for (const auto& [name, paths] : sets_) all.insert(all.end(), paths.begin(), paths.end());
    return all;
  }

 private:
  std::vector<Path> files_by_slot(size_t item, std::span<const InputSpec> inputs) const {
    const std::vector<Path>& paths = sets_[item].second;
    std::vector<ArrayLabel> labels;
    for (const Path& path : paths) labels.push_back({read_onnx_tensor_name(path), number_in_name(path, "input_")});
    const std::vector<std::optional<size_t>> matches = match_arrays(labels, inputs, removed_);
    for (size_t i = 0; i < paths.size(); ++i) {
      if (std::ranges::count(matches, i) > 0) continue;
      throw Error("{}: no input of the model is left for this tensor", paths[i].string())
          .advise("give each sample a folder, with one input_K.pb for each of the model's inputs");
    }
    std::vector<Path> by_slot;
    for (const std::optional<size_t> match : matches) by_slot.push_back(match ? paths[*match] : Path());
    return by_slot;
  }

  Path folder_;
  std::vector<RemovedInput> removed_;
  std::vector<std::pair<std::string, std::vector<Path>>> sets_;  // by their paths within the folder
};

}  // namespace

std::unique_ptr<DataSource> open_tensor_sets(const Path& folder, SampleFiles& files, std::span<const InputSpec> inputs,
                                             std::span<const RemovedInput> removed) {
  std::erase_if(files.names, [](const std::string& name) { return number_in_name(name, "output_").has_value(); });
  if (files.names.empty()) {
    throw Error("{}: the folder has only outputs", folder.string()).advise("put the input_K.pb files beside them");
  }
  // For a model with one input, input_0.pb, input_1.pb... in any other folder are so many samples.
  const auto is_in_a_set = [&](const std::string& name) {
    const bool is_test_data = Path(name).parent_path().filename().string().starts_with("test_data_set");
    return number_in_name(name, "input_") && (is_test_data || inputs.size() + removed.size() > 1);
  };
  if (std::ranges::none_of(files.names, is_in_a_set)) return nullptr;
  return std::make_unique<TensorSetSource>(folder, files, removed);
}

}  // namespace nopal
