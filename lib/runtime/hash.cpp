#include "lib/runtime/hash.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace nopal {
namespace {

constexpr uint64_t prime1 = 0x9e3779b185ebca87, prime2 = 0xc2b2ae3d27d4eb4f, prime3 = 0x165667b19e3779f9,
                   prime4 = 0x85ebca77c2b2ae63, prime5 = 0x27d4eb2f165667c5;

template <class Word>
uint64_t word_at(const std::byte* address) {
  Word word;
  std::memcpy(&word, address, sizeof word);
  return word;
}

uint64_t absorb(uint64_t lane, uint64_t word) { return std::rotl(lane + word * prime2, 31) * prime1; }

}  // namespace

Hasher::Hasher() : lanes_{prime1 + prime2, prime2, 0, -prime1} {}

void Hasher::add_stripes(std::span<const std::byte> stripes) {
  auto [a, b, c, d] = lanes_;  // copies, which the bytes can't alias
  for (size_t offset = 0; offset < stripes.size(); offset += stripe_bytes) {
    a = absorb(a, word_at<uint64_t>(&stripes[offset]));
    b = absorb(b, word_at<uint64_t>(&stripes[offset + 8]));
    c = absorb(c, word_at<uint64_t>(&stripes[offset + 16]));
    d = absorb(d, word_at<uint64_t>(&stripes[offset + 24]));
  }
  lanes_ = {a, b, c, d};
}

void Hasher::add(std::span<const std::byte> bytes) {
  const size_t waiting = total_ % stripe_bytes;
  total_ += bytes.size();
  if (waiting > 0) {
    const size_t taken = std::min(stripe_bytes - waiting, bytes.size());
    std::ranges::copy(bytes.first(taken), pending_.begin() + waiting);
    if (waiting + taken < stripe_bytes) return;
    add_stripes(pending_);
    bytes = bytes.subspan(taken);
  }
  const size_t whole = bytes.size() - bytes.size() % stripe_bytes;
  add_stripes(bytes.first(whole));
  std::ranges::copy(bytes.subspan(whole), pending_.begin());
}

uint64_t Hasher::finish() const {
  uint64_t hash = prime5;
  if (total_ >= stripe_bytes) {
    hash = std::rotl(lanes_[0], 1) + std::rotl(lanes_[1], 7) + std::rotl(lanes_[2], 12) + std::rotl(lanes_[3], 18);
    for (const uint64_t lane : lanes_) hash = (hash ^ absorb(0, lane)) * prime1 + prime4;
  }
  hash += total_;

  const std::byte* next = pending_.data();
  const std::byte* const end = next + total_ % stripe_bytes;
  for (; end - next >= 8; next += 8) hash = std::rotl(hash ^ absorb(0, word_at<uint64_t>(next)), 27) * prime1 + prime4;
  for (; end - next >= 4; next += 4) hash = std::rotl(hash ^ word_at<uint32_t>(next) * prime1, 23) * prime2 + prime3;
  for (; next != end; ++next) hash = std::rotl(hash ^ word_at<uint8_t>(next) * prime5, 11) * prime1;

  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

uint64_t hash_of(std::span<const std::byte> bytes) {
  Hasher hasher;
  hasher.add(bytes);
  return hasher.finish();
}

}  // namespace nopal
