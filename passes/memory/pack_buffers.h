// Offsets for buffers, such that two which are live at the same step never overlap.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nopal {

struct Buffer {
  int64_t bytes = 0;
  int first = 0;  // the steps during which it is live, both included
  int last = 0;
};

struct BufferLayout {
  std::vector<int64_t> offsets;  // each a sum of sizes, and so as aligned as they are
  int64_t bytes = 0;
};

// No layout is smaller than this.
int64_t peak_live_bytes(std::span<const Buffer> buffers);

// The buffers are in order of their first steps. The problem is NP-hard; this searches for a bounded time.
BufferLayout pack_buffers(std::span<const Buffer> buffers);

}  // namespace nopal
