#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("select broadcasts all three inputs") {
  const std::string inputs = "const %if: bool[2, 1] = [1, 0]\nconst %a: i16[2] = [1, 2]\nconst %b: i16[] = [9]\n";
  CHECK(result_of(inputs + "%y = select %if, %a, %b") == Numbers{1, 2, 9, 9});
  CHECK_THROWS_WITH(type_of(inputs + "%y = select %a, %a, %b"), ContainsSubstring("boolean"));
  CHECK_THROWS_WITH(type_of(inputs + "%y = select %if, %if, %b"), ContainsSubstring("types differ"));
}

}  // namespace nopal
