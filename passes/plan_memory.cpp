#include "passes/plan_memory.h"

#include <algorithm>
#include <vector>

#include "passes/memory/aliases.h"
#include "passes/memory/lifetimes.h"
#include "passes/memory/pack_buffers.h"

namespace nopal {

Arena plan_memory(Graph& graph, const MemorySettings& settings) {
  constexpr int64_t alignment = 64;  // a cache line, and the widest vector
  const Lifetimes lifetimes(graph);
  const std::vector<Home> homes = find_homes(graph, lifetimes, settings);

  // A buffer covers all the activations that it is home to, in space and in time.
  std::vector<Buffer> buffers;
  for (size_t i = 0; i < homes.size(); ++i) {
    const auto& [value, first, last] = lifetimes.all()[i];
    if (homes[i].buffer == buffers.size()) buffers.push_back({.first = first});
    Buffer& buffer = buffers[homes[i].buffer];
    buffer.last = std::max(buffer.last, last);
    if (homes[i].placement.pitch == 0) {  // a column range lies within some dense tensor
      buffer.bytes = std::max(buffer.bytes, round_up(homes[i].placement.offset + value->type.max_bytes(), alignment));
    }
  }

  const BufferLayout layout = pack_buffers(buffers);
  for (size_t i = 0; i < homes.size(); ++i) {
    const auto& [buffer, placement] = homes[i];
    lifetimes.all()[i].value->placement = {layout.offsets[buffer] + placement.offset, placement.pitch};
  }
  return {layout.bytes, peak_live_bytes(buffers)};
}

}  // namespace nopal
