#include "lib/runtime/digest.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "lib/runtime/hash.h"
#include "lib/support/array.h"
#include "test/support/catch.h"

namespace nopal::runtime {
namespace {

uint64_t hash_of_text(std::string_view text) { return hash_of(std::as_bytes(std::span(text))); }

TEST_CASE("The hash is XXH64") {
  CHECK(hash_of_text("") == 0xef46db3751d8e999);
  CHECK(hash_of_text("abc") == 0x44bc2cf5ad770999);
  CHECK(hash_of_text("Nobody inspects the spammish repetition") == 0xfbcea83c8a378bf1);
}

TEST_CASE("The hash doesn't depend on how the bytes are split") {
  std::vector<uint8_t> numbers(150);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(numbers));
  for (size_t piece = 1; piece < 70; ++piece) {
    Hasher hasher;
    for (size_t at = 0; at < bytes.size(); at += piece)
      hasher.add(bytes.subspan(at, std::min(piece, bytes.size() - at)));
    CHECK(hasher.finish() == hash_of(bytes));
  }
}

TEST_CASE("Drawn inputs fill their range, and never change") {
  const Array floats = Array::vector(std::vector<float>(1000));
  draw_input(floats.tensor(), 1, 0, -2, 6);
  const auto [lowest, highest] = std::ranges::minmax(floats.values<float>());
  CHECK((lowest >= -2 && lowest < -1.9 && highest > 5.9 && highest <= 6));
  // Released bundles hold digests of these very numbers. The value is from SplitMix64 written out in Python.
  CHECK(floats.values<float>()[999] == 1.53825998F);

  const Array ids = Array::vector(std::vector<int64_t>(100));
  draw_input(ids.tensor(), 1, 1, -1, 2);
  CHECK(std::set(ids.values<int64_t>().begin(), ids.values<int64_t>().end()) == std::set<int64_t>{-1, 0, 1, 2});
}

TEST_CASE("A digest is of the logical elements") {
  const Array dense = Array::of<float>({2, 2}, {3, -4, 0, std::nanf("")});
  const Array wide =
      Array::of<float>({2, 3}, {3, -4, 9, -std::numeric_limits<float>::denorm_min(), -std::nanf("7"), 9});
  Tensor columns = wide.tensor();
  columns.shape[1] = 2;
  CHECK(digest_of(dense.tensor()).rms == 2.5F);
  CHECK(digest_of(columns).hash == digest_of(dense.tensor()).hash);
  CHECK(digest_of(columns).projection == digest_of(dense.tensor()).projection);
}

TEST_CASE("The projection notices elements that have changed places") {
  std::vector<float> values(500);
  std::iota(values.begin(), values.end(), 0.0F);
  const Digest before = digest_of(Array::vector(values).tensor());
  std::ranges::reverse(values);
  const Digest after = digest_of(Array::vector(values).tensor());
  CHECK(after.rms == before.rms);
  CHECK_FALSE(agrees(after, before, 1e-3F));
}

}  // namespace
}  // namespace nopal::runtime
