#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("resize copies or blends, and repeats the edges") {
  const std::string inputs =
      "const %x: f32[2, 2] = [1, 2, 5, 6]\nconst %at: i64[3] = [-1, 0, 9]\nconst %w: f32[3, 2] = [0.5, 0.5, 0.75, "
      "0.25, 1, 1]\n";
  CHECK(result_of(inputs + "%y = resize %x, %at {axis: 1}") == Numbers{1, 1, 2, 5, 5, 6});
  CHECK(result_of(inputs + "%y = resize %x, %at, %w") == Numbers{1, 2, 2, 3, 10, 12});
  CHECK_THROWS_WITH(type_of(inputs + "%y = resize %x, %at, %x"), ContainsSubstring("row of weights"));
}

}  // namespace nopal
