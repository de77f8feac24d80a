#include "test/lib/primitives/example.h"

namespace nopal {

TEST_CASE("conv slides, pads, dilates and groups") {
  const std::string x = "const %x: f32[1, 4, 2] = [1, 10, 2, 20, 3, 30, 4, 40]\n";
  const std::string w = "const %w: f32[2, 2, 1] = [1, 2, 3, 4]\n";
  CHECK(result_of(x + w + "%y = conv %x, %w {groups: 2, stride: [2], pads: [1, 0]}") == Numbers{2, 40, 8, 180});
  CHECK(result_of(x + w + "%y = conv %x, %w {groups: 2, dilation: [3]} | add 1") == Numbers{10, 191});
  CHECK_THROWS_WITH(type_of(x + w + "%y = conv %x, %w"), ContainsSubstring("channels don't match"));
  CHECK_THROWS_WITH(type_of(x + w + "%y = conv %x, %w {groups: 2, dilation: [4]}"), ContainsSubstring("larger than"));
}

TEST_CASE("conv on codes subtracts each channel's zero point, and pads with it") {
  CHECK(result_of(R"(const %x: u8[1, 1, 2] = [255, 0]
                     const %w: i8[1, 2, 2] = [100, 100, -128, 127]
                     const %zeros: u8[2] = [5, 200]
                     %y = conv %x, %w, %zeros {pads: [1, 0]})") == Numbers{250 * -128 - 200 * 127});
}

TEST_CASE("conv gives symbolic sizes") {
  CHECK(type_of(R"(dim n 1..4
                   dim h 8..64
                   input %x: f32[n, h, 9, 3]
                   const %w: f32[5, 3, 3, 3]
                   %y = conv %x, %w {stride: [2, 2], pads: [1, 1, 1, 1]})") == "f32[n, (h + 1)/2, 5, 5]");
}

}  // namespace nopal
