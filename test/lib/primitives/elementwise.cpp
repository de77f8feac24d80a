#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("stages run in order on broadcast operands") {
  const std::string operands = "const %x: f32[2, 1] = [1, 2]\nconst %q: u8[3] = [0, 10, 255]\n";
  CHECK(result_of(operands + "%y = add_scaled %x, %q, 2 | sub_from 100 | max 0") == Numbers{99, 79, 0, 98, 78, 0});
  CHECK_THROWS_WITH(type_of(operands + "const %z: f32[2]\n%y = add %q, %z"), ContainsSubstring("can't be broadcast"));
}

TEST_CASE("a code is stored rounded to even and saturated") {
  CHECK(result_of("const %x: f32[7] = [0.5, 1.5, 2.5, -3, 254.6, inf, nan]\n%y: u8[7] = elementwise %x") ==
        Numbers{0, 2, 2, 0, 255, 255, 0});
}

}  // namespace nopal
