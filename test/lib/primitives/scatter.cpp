#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("scatter combines its updates in order") {
  const std::string inputs =
      "const %x: i32[3] = [1, 2, 3]\nconst %new: i32[2] = [10, 20]\nconst %i: i64[2] = [2, -1]\nconst %far: i64[2] = "
      "[0, -4]\n";
  CHECK(result_of(inputs + "%y = scatter %x, %new, %i") == Numbers{1, 2, 20});
  CHECK(result_of(inputs + "%y = scatter %x, %new, %i {operation: add}") == Numbers{1, 2, 33});
  CHECK_THROWS_WITH(result_of(inputs + "%y = scatter %x, %new, %far"), ContainsSubstring("out of range"));
  CHECK_THROWS_WITH(type_of(inputs + "%y = scatter %x, %x, %i"), ContainsSubstring("updates' shape"));
}

}  // namespace nopal
