#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("gather indexes as NumPy does") {
  const std::string inputs =
      "const %x: f32[2, 3] = [1, 2, 3, 4, 5, 6]\nconst %i: i64[2, 1] = [1, 0]\nconst %j: i32[2] = [-1, 0]\nconst %far: "
      "i64[] = [2]\n";
  CHECK(result_of(inputs + "%y = gather %x, %i") == Numbers{4, 5, 6, 1, 2, 3});
  CHECK(type_of(inputs + "%y = gather %x, %i") == "f32[2, 1, 3]");
  CHECK(result_of(inputs + "%y = gather %x, %j {axis: 1}") == Numbers{3, 1, 6, 4});
  CHECK(result_of(inputs + "%y = gather %x, %i, %j") == Numbers{6, 4, 3, 1});
  CHECK_THROWS_WITH(result_of(inputs + "%y = gather %x, %far"), ContainsSubstring("out of range"));
  CHECK_THROWS_WITH(type_of(inputs + "%y = gather %x, %i, %j {axis: 1}"), ContainsSubstring("no such axis"));
}

}  // namespace nopal
