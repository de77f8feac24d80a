#include "formats/data/npz.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "formats/data/match_inputs.h"
#include "formats/data/npy.h"
#include "lib/support/error.h"
#include "lib/support/files.h"

namespace nopal {
namespace {

Error damaged_npz(std::string_view cause) {
  return Error("the archive is cut short or damaged: {}", cause)
      .advise("save it again with np.savez(), or copy it again");
}

// A record of the archive. The fields' offsets are those of PKWARE's APPNOTE.TXT, section 4.3.
struct ZipRecord {
  std::string_view bytes;  // from its start to the archive's end

  std::string_view text(uint64_t offset, uint64_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset) throw damaged_npz("a record runs past its end");
    return bytes.substr(offset, size);
  }
  uint64_t number(uint64_t offset, size_t size) const {
    uint64_t value = 0;
    std::memcpy(&value, text(offset, size).data(), size);
    return value;
  }
  ZipRecord record(uint64_t offset, std::string_view signature) const {
    if (text(offset, signature.size()) != signature) throw damaged_npz("a record is not where its index says");
    return {bytes.substr(offset)};
  }
};

struct ZipDirectory {
  uint64_t offset;
  uint64_t count;
};

ZipDirectory find_zip_directory(const ZipRecord& archive) {
  constexpr size_t locator_bytes = 20, end_record_bytes = 22, longest_end_record = end_record_bytes + 0xffff;
  const size_t earliest = archive.bytes.size() - std::min(archive.bytes.size(), longest_end_record);
  const size_t found = archive.bytes.substr(earliest).rfind("PK\5\6");
  if (found == std::string_view::npos) throw damaged_npz("it has no index at its end");
  const size_t end = earliest + found;
  if (end >= locator_bytes && archive.text(end - locator_bytes, 4) == "PK\6\7") {
    const ZipRecord end64 = archive.record(archive.number(end - locator_bytes + 8, 8), "PK\6\6");
    return {end64.number(48, 8), end64.number(32, 8)};
  }
  const ZipRecord end32{archive.text(end, end_record_bytes)};
  return {end32.number(16, 4), end32.number(10, 2)};
}

// Those of the values that overflowed 32 bits are in the zip64 extra field, in this order.
void widen(std::string_view extra_fields, const std::array<uint64_t*, 3>& values) {
  const ZipRecord extra{extra_fields};
  for (uint64_t at = 0; at + 4 <= extra_fields.size(); at += 4 + extra.number(at + 2, 2)) {
    if (extra.number(at, 2) != 1) continue;
    uint64_t next = at + 4;
    for (uint64_t* value : values) {
      if (*value == UINT32_MAX) *value = extra.number(std::exchange(next, next + 8), 8);
    }
  }
}

NpzEntry parse_zip_entry(const std::filesystem::path& path, const ZipRecord& archive, const ZipRecord& header) {
  std::string_view name = header.text(46, header.number(28, 2));
  uint64_t size = header.number(24, 4), stored_size = header.number(20, 4), offset = header.number(42, 4);
  widen(header.text(46 + name.size(), header.number(30, 2)), {&size, &stored_size, &offset});
  const uint64_t method = header.number(10, 2);
  if ((header.number(8, 2) & 1) != 0 || (method != 0 && method != Z_DEFLATED)) {
    throw Error("'{}' is encrypted, or compressed otherwise than by deflate", name)
        .advise("save it with np.savez() or np.savez_compressed()");
  }
  const ZipRecord local = archive.record(offset, "PK\3\4");
  const std::string_view data = local.text(30 + local.number(26, 2) + local.number(28, 2), stored_size);
  if (name.ends_with(".npy")) name.remove_suffix(4);
  return {.key = std::string(name),
          .stored = {path, static_cast<size_t>(data.data() - archive.bytes.data()), data.size()},
          .deflated = method == Z_DEFLATED,
          .size = size,
          .crc = static_cast<uint32_t>(header.number(16, 4))};
}

std::vector<NpzEntry> list_npz(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  const ZipRecord archive{file.text()};
  auto [offset, count] = find_zip_directory(archive);
  std::vector<NpzEntry> entries;
  for (; count > 0; --count) {
    const ZipRecord header = archive.record(offset, "PK\1\2");
    entries.push_back(parse_zip_entry(path, archive, header));
    offset += 46 + header.number(28, 2) + header.number(30, 2) + header.number(32, 2);
  }
  return entries;
}

Error missing_key(const InputSpec& input, std::span<const NpzEntry> entries) {
  constexpr size_t most_listed = 10;
  std::vector<std::string> keys;
  for (const NpzEntry& entry : entries.first(std::min(entries.size(), most_listed)))
    keys.push_back("'" + entry.key + "'");
  if (entries.size() > most_listed) keys.emplace_back("...");
  if (entries.empty()) keys.emplace_back("nothing");
  return Error("it has no array for input '{}'; it holds {}", input.name, fmt::join(keys, ", "))
      .advise("name each array after its input: np.savez(file, **{{'{}': array}})", input.name);
}

void inflate_entry(const NpzEntry& entry, const ChunkReader& read) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);
  std::vector<std::byte> buffer(1 << 16);
  entry.stored.for_each_chunk([&](std::span<const std::byte> chunk) {
    stream.next_in = reinterpret_cast<const Bytef*>(chunk.data());
    stream.avail_in = chunk.size();
    do {
      stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream.avail_out = buffer.size();
      const int status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) throw damaged_npz("it does not inflate");
      read(std::span(buffer).first(buffer.size() - stream.avail_out));
    } while (stream.avail_out == 0);
  });
}

// Streams the .npy file, and checks its size and checksum.
void read_entry(const NpzEntry& entry, const ChunkReader& read) {
  uint64_t size = 0;
  uLong crc = 0;
  const auto check_and_read = [&](std::span<const std::byte> chunk) {
    size += chunk.size();
    if (size > entry.size) throw damaged_npz(fmt::format("'{}' is longer than its index says", entry.key));
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
    read(chunk);
  };
  if (entry.deflated) {
    inflate_entry(entry, check_and_read);
  } else {
    entry.stored.for_each_chunk(check_and_read);
  }
  if (size != entry.size || crc != entry.crc) throw damaged_npz(fmt::format("'{}' fails its checksum", entry.key));
}

}  // namespace

std::vector<NpzEntry> find_npz_entries(const std::filesystem::path& path, std::span<const InputSpec> inputs,
                                       std::span<const RemovedInput> removed) {
  const std::vector<NpzEntry> entries = list_npz(path);
  std::vector<ArrayLabel> labels;
  for (const NpzEntry& entry : entries) labels.push_back({entry.key, number_between(entry.key, "arr_", "")});
  const std::vector<std::optional<size_t>> matches = match_arrays(labels, inputs, removed);
  std::vector<NpzEntry> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!matches[i]) throw missing_key(inputs[i], entries);
    found.push_back(entries[*matches[i]]);
  }
  for (size_t i = 0; i < removed.size(); ++i) {
    const std::optional<size_t> match = matches[inputs.size() + i];
    if (match && removed[i].value) expect_pinned_value(parse_npy(extract(entries[*match])), removed[i]);
  }
  return found;
}

Bytes extract(const NpzEntry& entry) {
  if (entry.size > most_npz_sample_bytes) {
    throw Error("'{}' takes {} bytes, and the limit for one sample is 1 GB", entry.key, entry.size)
        .advise("if it stacks many samples, give the file itself and not its folder");
  }
  std::vector<std::byte> bytes;
  read_entry(entry, [&](std::span<const std::byte> chunk) { bytes.insert(bytes.end(), chunk.begin(), chunk.end()); });
  return Bytes::own(std::move(bytes));
}

FileRange extract_to_disk(const NpzEntry& entry) {
  if (!entry.deflated) {
    read_entry(entry, [](std::span<const std::byte>) {});
    return entry.stored;
  }
  if (entry.size > most_inflated_stack_bytes) {
    throw Error("'{}' inflates to {} bytes, and the limit is 64 GB", entry.key, entry.size)
        .advise("save fewer samples, or save them uncompressed");
  }
  return FileRange::temporary([&](const ChunkReader& write) { read_entry(entry, write); });
}

}  // namespace nopal
