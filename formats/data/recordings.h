// The order in which a model with state takes its samples. A recording is a run of them that starts from zero state.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace nopal {

// The numbers of one recording's samples, in order of time.
using Chunks = std::vector<size_t>;

// The names in each folder make one recording. Numbers in them count by their values: "9.npy" is before "10.npy".
std::vector<Chunks> recordings_by_folder(std::span<const std::string> names);

// The numbers below `count`, cut before each of the ascending `starts`.
std::vector<Chunks> recordings_from(std::span<const size_t> starts, size_t count);

// At most `most` chunks: recordings that are spread evenly, each from its start, and whole as far as that allows.
std::vector<Chunks> spread_recordings(const std::vector<Chunks>& recordings, size_t most);

size_t chunk_count(std::span<const Chunks> recordings);

}  // namespace nopal
