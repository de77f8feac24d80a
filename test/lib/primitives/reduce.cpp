#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("reduce joins along the given axes") {
  const std::string x = "const %x: u8[2, 3] = [1, 2, 3, 4, 5, 6]\n%y = reduce %x ";
  CHECK(result_of(x + "{axes: [0]}") == Numbers{5, 7, 9});
  CHECK(result_of(x + "{kind: mean, axes: [1]}") == Numbers{2, 5});
  CHECK(result_of(x + "{kind: product, axes: [0, 1]}") == Numbers{720});
  CHECK(result_of(x + "{kind: min, axes: [1]}") == Numbers{1, 4});
  CHECK_THROWS_WITH(type_of(x + "{axes: [1, 0]}"), ContainsSubstring("ascending"));
}

}  // namespace nopal
