#include "formats/data/stack_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

namespace nopal {
namespace {

class StackFolderSource final : public DataSource {
 public:
  StackFolderSource(std::filesystem::path folder, const SampleFiles& files, StackOpener open)
      : folder_(std::move(folder)), names_(files.names), open_(std::move(open)) {
    warnings = files.warnings;
    for (const std::string& file : names_) {
      starts_.push_back(count);
      count += open_(folder_ / file)->count;
    }
  }

  std::string name(size_t item) const override { return names_[file_of(item)]; }

  std::string place(size_t item, size_t /*input*/) const override {
    return fmt::format("{}: row {}", (folder_ / name(item)).string(), item - starts_[file_of(item)]);
  }

  std::vector<Array> read(size_t item, std::span<const InputSpec> inputs) const override {
    const size_t file = file_of(item), row = item - starts_[file];
    return stack_for(file, row)->read(row, inputs);
  }

  std::vector<std::filesystem::path> files() const override {
    std::vector<std::filesystem::path> paths;
    for (const std::string& file : names_) paths.push_back(folder_ / file);
    return paths;
  }

  std::vector<Chunks> recordings() const override { return recordings_from(starts_, count); }

 private:
  size_t file_of(size_t item) const { return std::ranges::upper_bound(starts_, item) - starts_.begin() - 1; }

  // A compressed file is inflated when it is opened, so it stays open until its last row has been read.
  std::shared_ptr<const DataSource> stack_for(size_t file, size_t row) const {
    const std::scoped_lock lock(mutex_);
    if (!open_stacks_.contains(file)) open_stacks_.emplace(file, open_(folder_ / names_[file]));
    std::shared_ptr<const DataSource> stack = open_stacks_.at(file);
    if (row + 1 == stack->count) open_stacks_.erase(file);
    return stack;
  }

  std::filesystem::path folder_;
  std::vector<std::string> names_;
  std::vector<size_t> starts_;  // the first item of each file
  StackOpener open_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, std::shared_ptr<const DataSource>> open_stacks_;
};

}  // namespace

std::unique_ptr<DataSource> open_stack_folder(const std::filesystem::path& folder, const SampleFiles& files,
                                              StackOpener open) {
  return std::make_unique<StackFolderSource>(folder, files, std::move(open));
}

}  // namespace nopal
