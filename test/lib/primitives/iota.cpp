#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("iota counts from its start") {
  const std::string step = "const %step: i64[] = [-2]\n";
  CHECK(result_of(step + "%y = iota %step [3, 1]") == Numbers{1, -1, -3});
  CHECK_THROWS_WITH(type_of(step + "%y = iota %step [-1, 0]"), ContainsSubstring("negative"));
  CHECK_THROWS_WITH(type_of("input %step: i8[]\n%y = iota %step [1, 0]"), ContainsSubstring("i64"));
}

}  // namespace nopal
