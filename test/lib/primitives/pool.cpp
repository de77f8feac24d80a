#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("pool leaves the padding out, unless asked") {
  const std::string x =
      "const %x: f32[1, 4, 1] = [-4, -2, -6, -9]\n%y = pool %x {window: [3], stride: [2], pads: [1, 1]";
  CHECK(result_of(x + "}") == Numbers{-2, -2});
  CHECK(result_of(x + ", kind: average, ceil: true}") == Numbers{-3, -17.0F / 3, -9});
  CHECK(result_of(x + ", kind: average, ceil: true, count_padding: true}") == Numbers{-2, -17.0F / 3, -4.5});
}

TEST_CASE("pool drops a last window that would start in the padding") {
  CHECK(type_of("input %x: u8[1, 2, 1]\n%y = pool %x {window: [1], stride: [2], ceil: true}") == "u8[1, 1, 1]");
}

}  // namespace nopal
