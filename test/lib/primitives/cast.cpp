#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("cast cuts floats towards zero and saturates, and wraps integers around") {
  CHECK(result_of("const %x: f32[4] = [-1.5, 2.9, 300, -300]\n%y = cast %x {to: 4}") == Numbers{-1, 2, 127, -128});
  CHECK(result_of("const %x: i64[3] = [-1, 256, 7]\n%y = cast %x {to: 5}") == Numbers{255, 0, 7});
  CHECK(result_of("const %x: i64[3] = [-1, 256, 0]\n%y = cast %x {to: 12}") == Numbers{1, 1, 0});
  CHECK_THROWS_WITH(type_of("input %x: f32[1]\n%y = cast %x {to: 99}"), ContainsSubstring("unknown"));
}

}  // namespace nopal
