#include "passes/memory/pack_buffers.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <utility>

namespace nopal {
namespace {

// The search may look at a buffer or a pair of them this many times, which takes a fraction of a second.
constexpr size_t search_budget = 4'000'000;
constexpr size_t most_rounds = 2000;

// The free ranges below the top of a heap.
class Holes {
 public:
  // From the smallest hole that fits, or else from the top.
  int64_t take(int64_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end()) return std::exchange(top_, top_ + bytes);
    const auto [size, offset] = *best;
    remove(by_offset_.find(offset));
    if (size > bytes) insert(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto above = by_offset_.find(offset + bytes); above != by_offset_.end()) bytes += remove(above);
    if (auto below = by_offset_.lower_bound(offset); below != by_offset_.begin()) {
      if (--below; below->first + below->second == offset) {
        offset = below->first;
        bytes += remove(below);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      insert(offset, bytes);
    }
  }

 private:
  void insert(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  int64_t remove(std::map<int64_t, int64_t>::iterator hole) {
    const auto [offset, bytes] = *hole;
    by_size_.erase({bytes, offset});
    by_offset_.erase(hole);
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

// As malloc would. It is rarely the best, but takes n log n time however many buffers are live at once.
BufferLayout pack_in_order_of_time(std::span<const Buffer> buffers) {
  BufferLayout layout{std::vector<int64_t>(buffers.size())};
  Holes holes;
  std::multimap<int, size_t> live_until;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    while (!live_until.empty() && live_until.begin()->first < buffers[i].first) {
      const size_t dead = live_until.extract(live_until.begin()).mapped();
      holes.give_back(layout.offsets[dead], buffers[dead].bytes);
    }
    layout.offsets[i] = holes.take(buffers[i].bytes);
    layout.bytes = std::max(layout.bytes, layout.offsets[i] + buffers[i].bytes);
    live_until.emplace(buffers[i].last, i);
  }
  return layout;
}

// For each buffer, those that are live at some step with it.
struct Conflicts {
  std::vector<std::vector<size_t>> of;
  size_t count = 0;
};

std::optional<Conflicts> find_conflicts(std::span<const Buffer> buffers) {
  Conflicts conflicts{std::vector<std::vector<size_t>>(buffers.size())};
  for (size_t i = 0; i < buffers.size(); ++i) {
    for (size_t later = i + 1; later < buffers.size() && buffers[later].first <= buffers[i].last; ++later) {
      conflicts.of[i].push_back(later);
      conflicts.of[later].push_back(i);
      conflicts.count += 2;
    }
    if (conflicts.count > search_budget) return std::nullopt;
  }
  return conflicts;
}

// Puts each buffer as low as it fits, the highest priority first. Some order of the buffers gives the best layout.
BufferLayout pack_by_priority(std::span<const Buffer> buffers, const Conflicts& conflicts,
                              const std::vector<double>& priorities) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-priorities[i], i); });

  constexpr int64_t unplaced = -1;
  BufferLayout layout{std::vector<int64_t>(buffers.size(), unplaced)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t i : order) {
    taken.clear();
    for (const size_t other : conflicts.of[i]) {
      const int64_t start = layout.offsets[other];
      if (start != unplaced) taken.emplace_back(start, start + buffers[other].bytes);
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + buffers[i].bytes <= start) break;
      offset = std::max(offset, end);
    }
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, offset + buffers[i].bytes);
  }
  return layout;
}

}  // namespace

int64_t peak_live_bytes(std::span<const Buffer> buffers) {
  std::map<int, int64_t> changes;
  for (const Buffer& buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0, peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

// "Squeaky wheel" search: start with the largest first, and move up the order whichever buffers end above the bound.
BufferLayout pack_buffers(std::span<const Buffer> buffers) {
  const int64_t bound = peak_live_bytes(buffers);
  BufferLayout best = pack_in_order_of_time(buffers);
  const auto conflicts = find_conflicts(buffers);
  if (!conflicts) return best;

  std::vector<double> priorities;
  for (const Buffer& buffer : buffers) priorities.push_back(static_cast<double>(buffer.bytes));
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): uneven steps avoid cycles, and must be repeatable
  const size_t rounds = std::clamp<size_t>(search_budget / (1 + buffers.size() + conflicts->count), 1, most_rounds);
  for (size_t round = 0; round < rounds && best.bytes > bound; ++round) {
    BufferLayout layout = pack_by_priority(buffers, *conflicts, priorities);
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (layout.offsets[i] + buffers[i].bytes > bound) priorities[i] *= 1 + static_cast<double>(random() % 64) / 128;
    }
    if (layout.bytes < best.bytes) best = std::move(layout);
  }
  return best;
}

}  // namespace nopal
