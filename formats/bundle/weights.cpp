#include "formats/bundle/weights.h"

#include <algorithm>
#include <bit>

#include "lib/primitives/packing.h"
#include "lib/support/large_bytes.h"

namespace nopal {

size_t WeightSection::add(const Bytes& bytes, bool packed) {
  const size_t number = find_or_add(bytes);
  if (packed) entries_[number].alignment = format::alignment;
  return number;
}

size_t WeightSection::find_or_add(const Bytes& bytes) {
  const uint64_t hash = streamed_hash(bytes.view());
  for (auto [match, end] = by_hash_.equal_range(hash); match != end; ++match) {
    if (entries_[match->second].bytes.text() == bytes.text()) return match->second;
  }
  // The largest alignment that divides the size. It suits any element type, and costs nothing once they are sorted.
  entries_.push_back({bytes, size_t{1} << std::countr_zero(bytes.size() | format::alignment)});
  return by_hash_.emplace(hash, entries_.size() - 1)->second;
}

std::vector<Piece> WeightSection::lay_out() const {
  std::vector<Piece> pieces(entries_.size());
  int64_t end = 0;
  for (size_t alignment = format::alignment; alignment > 0; alignment /= 2) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i].alignment != alignment) continue;
      const int64_t offset = round_up(end, static_cast<int64_t>(alignment));
      pieces[i] = {static_cast<uint64_t>(offset), entries_[i].bytes.view()};
      end = offset + std::ssize(pieces[i].bytes);
    }
  }
  return pieces;
}

}  // namespace nopal
