#include "formats/data/recordings.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <utility>

#include "formats/data/dataset.h"

namespace nopal {
namespace {

// Every number is padded to one width, so that these sort as people count.
std::string counting_key(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  constexpr size_t width = 20;
  std::string key;
  while (!name.empty()) {
    const size_t length = std::min(name.find_first_not_of(digits), name.size());
    if (length > 0) key.append(width - std::min(length, width), '0');
    key += name.substr(0, std::max<size_t>(length, 1));
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return key;
}

}  // namespace

std::vector<Chunks> recordings_by_folder(std::span<const std::string> names) {
  std::map<std::filesystem::path, std::multimap<std::string, size_t>> folders;
  for (size_t i = 0; i < names.size(); ++i) {
    folders[std::filesystem::path(names[i]).parent_path()].emplace(counting_key(names[i]), i);
  }
  std::vector<Chunks> recordings;
  for (const auto& [folder, files] : folders) {
    Chunks& chunks = recordings.emplace_back();
    for (const auto& [key, number] : files) chunks.push_back(number);
  }
  return recordings;
}

std::vector<Chunks> recordings_from(std::span<const size_t> starts, size_t count) {
  std::vector<Chunks> recordings;
  for (size_t number = 0; number < count; ++number) {
    if (number == 0 || std::ranges::binary_search(starts, number)) recordings.emplace_back();
    recordings.back().push_back(number);
  }
  return recordings;
}

std::vector<Chunks> spread_recordings(const std::vector<Chunks>& recordings, size_t most) {
  const size_t total = chunk_count(recordings);
  if (total <= most) return recordings;
  std::vector<Chunks> chosen;
  for (const size_t index : spread_indices(recordings.size(), (most * recordings.size() + total - 1) / total)) {
    if (most == 0) break;
    Chunks& chunks = chosen.emplace_back(recordings[index]);
    chunks.resize(std::min(chunks.size(), most));
    most -= chunks.size();
  }
  return chosen;
}

size_t chunk_count(std::span<const Chunks> recordings) {
  return std::transform_reduce(recordings.begin(), recordings.end(), size_t{0}, std::plus(),
                               [](const Chunks& chunks) { return chunks.size(); });
}

}  // namespace nopal
