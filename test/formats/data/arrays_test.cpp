#include "lib/support/large_bytes.h"
#include "test/formats/data/fixtures.h"
#include "test/support/catch.h"

namespace nopal {

TEST_CASE("an array survives a .npy file") {
  for (const auto& shape : std::vector<std::vector<int64_t>>{{}, {5}, {2, 0}, {2, 3, 4}}) {
    const Bytes file = Bytes::own(to_npy(counting(shape)));
    CHECK(parse_npy_header(file).data_offset % 64 == 0);
    CHECK(parse_npy(file).shape == shape);
    CHECK(floats_in(parse_npy(file)) == floats_in(counting(shape)));
  }
  CHECK(floats_in(parse_npy_row(Bytes::own(to_npy(counting({3, 2}))), 2)) == std::vector<float>{4, 5});
}

TEST_CASE("a large buffer keeps its bytes when its pages are released, on the heap or in a file") {
  for (const size_t size : {size_t{4} << 20, size_t{1025} << 20}) {
    ByteBuffer buffer(size);
    buffer.as<char>().front() = 'a';
    buffer.as<char>().back() = 'z';
    const Bytes bytes = std::move(buffer).finish();
    release_pages(bytes.view().subspan(1));
    CHECK(std::string{bytes.text().front(), bytes.text()[size / 2], bytes.text().back()} == std::string{'a', 0, 'z'});
  }
}

TEST_CASE("a cut, lengthened or overflowing .npy file is refused") {
  const std::string whole = to_npy(counting({2, 3}));
  for (size_t size = 0; size < whole.size(); ++size)
    CHECK_THROWS_AS(parse_npy(Bytes::own(whole.substr(0, size))), Error);
  CHECK_THAT(refusal_of([&] { parse_npy(Bytes::own(whole + whole)); }), ContainsSubstring("more bytes follow"));
  const std::string vast = to_npy({ElementType::f32, {0, int64_t{1} << 40, int64_t{1} << 40}});
  CHECK_THAT(refusal_of([&] { parse_npy(Bytes::own(vast)); }), ContainsSubstring("vast"));
}

TEST_CASE("a sample may lack its batch axis, and vary within the bounds") {
  const InputSpec input{"x", ElementType::f32, {1, 2, 3}, {4, 6, 3}};
  CHECK(fit_to_input(counting({5, 3}), input).shape == std::vector<int64_t>{1, 5, 3});
  CHECK(fit_to_input(counting({4, 2, 3}), input).shape == std::vector<int64_t>{4, 2, 3});
  CHECK_THAT(refusal_of([&] { fit_to_input(counting({1, 7, 3}), input); }),
             ContainsSubstring("the shape is 1x7x3, but input 'x' takes (1..4)x(2..6)x3"));
}

TEST_CASE("a picture in the other layout gets a hint") {
  CHECK_THAT(refusal_of([] { fit_to_input(counting({5, 6, 3}), fixed_input("x", {1, 3, 5, 6})); }),
             ContainsSubstring("data looks NHWC"));
  CHECK_THAT(refusal_of([] { fit_to_input(counting({1, 3, 5, 6}), fixed_input("x", {1, 5, 6, 3})); }),
             ContainsSubstring("data looks NCHW"));
}

TEST_CASE("types change only where the values survive") {
  const InputSpec bytes = fixed_input("ids", {2}, ElementType::u8);
  CHECK(floats_in(fit_to_input(cast(counting({2}), ElementType::f16), fixed_input("x", {2}))) ==
        std::vector<float>{0, 1});
  CHECK(fit_to_input(Array::vector<int64_t>({1, 255}), bytes).values<uint8_t>()[1] == 255);
  CHECK_THAT(refusal_of([&] { fit_to_input(Array::vector<int64_t>({1, 256}), bytes); }),
             ContainsSubstring("256 at [1] does not fit in u8"));
  CHECK_THAT(refusal_of([&] { fit_to_input(counting({2}), bytes); }),
             ContainsSubstring("f32, but input 'ids' takes u8"));
  CHECK(fit_raw_to_input(counting({2}, 7).bytes, bytes).values<uint8_t>()[1] == 8);
  CHECK_THROWS_AS(fit_raw_to_input(counting({2}, 0.5).bytes, bytes), Error);
}

TEST_CASE("a raw file's length settles one variable axis") {
  const InputSpec one{"x", ElementType::f32, {1, 1, 3}, {1, 8, 3}}, two{"x", ElementType::f32, {1, 1}, {4, 4}};
  CHECK(fit_raw_to_input(counting({15}).bytes, one).shape == std::vector<int64_t>{1, 5, 3});
  CHECK_THROWS_AS(fit_raw_to_input(counting({16}).bytes, one), Error);
  CHECK_THROWS_AS(fit_raw_to_input(counting({27}).bytes, one), Error);
  CHECK_THAT(refusal_of([&] { fit_raw_to_input(counting({4}).bytes, two); }), ContainsSubstring("give a .npy"));
  CHECK_THAT(refusal_of([] { fit_raw_to_input(counting({4}).bytes, fixed_input("x", {5})); }),
             ContainsSubstring("has 16 bytes") && ContainsSubstring("give 20 bytes"));
}

}  // namespace nopal
