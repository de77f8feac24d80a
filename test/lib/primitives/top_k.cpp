#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("top_k gives positions in order, and the first of equals") {
  const std::string x = "const %x: f32[2, 4] = [3, 9, 3, 1, 0, 0, 5, 7]\n";
  CHECK(result_of(x + "%y = top_k %x [3]") == Numbers{1, 0, 2, 3, 2, 0});
  CHECK(result_of(x + "%y = top_k %x [1] {smallest: true}") == Numbers{3, 0});
  CHECK_THROWS_WITH(type_of(x + "%y = top_k %x [5]"), ContainsSubstring("more than there are"));
}

}  // namespace nopal
