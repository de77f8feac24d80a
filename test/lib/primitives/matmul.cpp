#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("matmul takes its second factor by rows, and broadcasts batches") {
  const std::string a = "const %a: f32[1, 2] = [1, 2]\n";
  CHECK(result_of(a + "const %b: f32[2, 2, 2] = [1, 2, 3, 4, 5, 6, 7, 8]\n%y = matmul %a, %b") ==
        Numbers{5, 11, 17, 23});
  CHECK_THROWS_WITH(type_of(a + "const %b: f32[2, 3]\n%y = matmul %a, %b"), ContainsSubstring("inner sizes differ"));
}

TEST_CASE("matmul reads packed weights") {
  CHECK(result_of(R"(const %a: f32[1, 3] = [1, 10, 100]
                     const %b: f32[2, 3] packed(2, 2, 1, 1) = [1, 2, 4, 5, 3, 0, 6, 0]
                     %y = matmul %a, %b)") == Numbers{321, 654});
}

TEST_CASE("a float sum is one chain of fused multiply-adds, in order") {
  CHECK(result_of("const %a: f32[1, 2] = [4096, 4097]\nconst %b: f32[1, 2] = [-4098, 4097]\n%y = matmul %a, %b") ==
        Numbers{1});
}

}  // namespace nopal
