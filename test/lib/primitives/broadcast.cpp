#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("broadcast repeats along new axes and those of size 1") {
  const std::string x = "const %x: i32[2, 1] = [1, 2]\n";
  CHECK(result_of(x + "%y = broadcast %x [2, 2, 2]") == Numbers{1, 1, 2, 2, 1, 1, 2, 2});
  CHECK_THROWS_WITH(type_of(x + "%y = broadcast %x [1, 3]"), ContainsSubstring("can't be broadcast"));
}

}  // namespace nopal
