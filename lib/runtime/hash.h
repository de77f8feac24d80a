// The 64-bit hash of checksums and digests: XXH64 with seed 0. It detects damage, and is no defence against forgery.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace nopal {

// The result depends on the bytes alone, however they are split between calls.
class Hasher {
 public:
  Hasher();
  void add(std::span<const std::byte> bytes);
  uint64_t finish() const;

 private:
  static constexpr size_t stripe_bytes = 32;
  void add_stripes(std::span<const std::byte> stripes);

  std::array<uint64_t, 4> lanes_;
  std::array<std::byte, stripe_bytes> pending_{};
  uint64_t total_ = 0;
};

uint64_t hash_of(std::span<const std::byte> bytes);

}  // namespace nopal
