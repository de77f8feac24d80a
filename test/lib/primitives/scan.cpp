#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("scan runs along either axis") {
  const std::string x = "const %x: i64[2, 3] = [1, 2, 3, 4, 5, 6]\n";
  CHECK(result_of(x + "%y = scan %x {axis: 1, operation: add}") == Numbers{1, 3, 6, 4, 9, 15});
  CHECK(result_of(x + "%y = scan %x {operation: multiply}") == Numbers{1, 2, 3, 4, 10, 18});
  CHECK_THROWS_WITH(type_of(x + "%y = scan %x {axis: 2}"), ContainsSubstring("no such axis"));
}

}  // namespace nopal
