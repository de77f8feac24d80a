// A bundle's weights section: each run of bytes once, aligned, and with almost no padding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "formats/bundle/container.h"
#include "lib/support/bytes.h"

namespace nopal {

class WeightSection {
 public:
  // The number of the piece that holds these bytes. Equal bytes share one.
  size_t add(const Bytes& bytes, bool packed);

  // The pieces, by number. Those of one alignment keep the order in which they were added, which is that of their use.
  std::vector<Piece> lay_out() const;

 private:
  struct Entry {
    Bytes bytes;
    size_t alignment;
  };

  size_t find_or_add(const Bytes& bytes);

  std::vector<Entry> entries_;
  std::unordered_multimap<uint64_t, size_t> by_hash_;
};

}  // namespace nopal
