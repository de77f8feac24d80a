#include "formats/bundle/container.h"

#include <algorithm>
#include <cstring>

#include "lib/primitives/packing.h"

namespace nopal {
namespace {

struct alignas(format::alignment) Line {
  std::array<std::byte, format::alignment> bytes;
};

}  // namespace

uint64_t aligned_end(const Piece& piece) {
  return round_up(static_cast<int64_t>(piece.offset + piece.bytes.size()), format::alignment);
}

Bytes write_container(const std::array<std::vector<Piece>, format::section_count>& sections) {
  format::Header header{.file_bytes = sizeof(format::Header)};
  for (size_t i = 0; i < sections.size(); ++i) {
    format::Section& section = header.sections[i];
    section.offset = header.file_bytes;
    for (const Piece& piece : sections[i]) section.bytes = std::max(section.bytes, aligned_end(piece));
    header.file_bytes += section.bytes;
  }

  std::vector<Line> lines(header.file_bytes / sizeof(Line));
  const std::span<std::byte> file = std::as_writable_bytes(std::span(lines));
  for (size_t i = 0; i < sections.size(); ++i) {
    const std::span<std::byte> section = file.subspan(header.sections[i].offset, header.sections[i].bytes);
    for (const Piece& piece : sections[i])
      std::copy_n(piece.bytes.data(), piece.bytes.size(), section.data() + piece.offset);
    header.sections[i].checksum = hash_of(section);
  }
  header.checksum = header.hash_of_fields();
  std::memcpy(file.data(), &header, sizeof header);
  return Bytes::own(std::move(lines));
}

}  // namespace nopal
