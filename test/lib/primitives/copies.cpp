#include "test/lib/primitives/example.h"

namespace nopal {

namespace {

std::string on_matrix(const std::string& node) {
  return "const %x: i64[2, 3] = [1, 2, 3, 4, 5, 6]\nconst %fill: i64[] = [9]\n%y = " + node;
}

}  // namespace

TEST_CASE("transpose and reshape") {
  CHECK(result_of(on_matrix("transpose %x {perm: [1, 0]}")) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(type_of(on_matrix("reshape %x [3, 1, 2]")) == "i64[3, 1, 2]");
  CHECK_THROWS_WITH(type_of(on_matrix("transpose %x {perm: [1, 1]}")), ContainsSubstring("every axis once"));
}

TEST_CASE("slice steps either way, and stays inside its input") {
  CHECK(result_of(on_matrix("slice %x [1, 0, 2, 2] {step: [-1, 2]}")) == Numbers{4, 6, 1, 3});
  CHECK(result_of(on_matrix("slice %x [0, 7, 2, 0]")).empty());
  CHECK_THROWS_WITH(type_of(on_matrix("slice %x [0, 1, 2, 3]")), ContainsSubstring("outside"));
}

TEST_CASE("concat") {
  CHECK(result_of(on_matrix("concat %x, %x {axis: 1}")) == Numbers{1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6});
  CHECK_THROWS_WITH(type_of(on_matrix("concat %x, %fill")), ContainsSubstring("shapes differ"));
}

TEST_CASE("pad in every mode") {
  CHECK(result_of(on_matrix("pad %x, %fill [-1, 1, 0, 0]")) == Numbers{9, 4, 5, 6});
  CHECK(result_of(on_matrix("pad %x [0, 2, -1, 3] {mode: edge}")) == Numbers{1, 1, 1, 2, 3, 3, 3, 3});
  CHECK(result_of(on_matrix("pad %x [0, 2, -1, 3] {mode: reflect}")) == Numbers{3, 2, 1, 2, 3, 2, 1, 2});
  CHECK(result_of(on_matrix("pad %x [0, 2, -1, 3] {mode: wrap}")) == Numbers{2, 3, 1, 2, 3, 1, 2, 3});
}

}  // namespace nopal
