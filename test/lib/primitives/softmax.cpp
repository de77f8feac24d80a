#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("softmax survives large and masked logits") {
  const std::string x = "const %x: f32[2, 2] = [1000, 1000, -inf, 3]\n";
  CHECK(result_of(x + "%y = softmax %x") == Numbers{0.5, 0.5, 0, 1});
  CHECK(result_of(x + "%y = softmax %x {log: true}")[0] == Approx(-0.693147));
}

}  // namespace nopal
