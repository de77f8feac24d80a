#include "lib/ir/symbolic.h"

#include <random>

#include "test/support/catch.h"

namespace nopal {

TEST_CASE("sizes that are equal by algebra are one size") {
  const Dim b = symbolic({"batch", 1, 8}), h = symbolic({"height", 32, 640});
  CHECK((b + 1) * (b - 1) == b * b - 1);
  CHECK(b * h * 12 / (h * 4) == b * 3);
  CHECK((b * h + b * 2) / (h + 2) == b);
  CHECK(h + b - h == b);
  CHECK((h * 2 + 3) / 2 == h + 1);
  CHECK(min(b, h) == b);
  CHECK(max(h, 100) == max(100, h));
  CHECK(b != symbolic({"batch", 1, 9}));
  CHECK(symbolic({"fixed", 3, 3}) == 3);
}

TEST_CASE("a 3x3 and a 1x1 window of stride 2 give the same size") {
  const Dim h = symbolic({"height", 32, 640});
  const auto halved = [](Dim size, int window) { return (size + (window - 1) - window) / 2 + 1; };
  CHECK(halved(halved(h, 7), 3) == halved(halved(h, 3), 1));
  CHECK(to_string(halved(halved(h, 7), 3)) == "(height + 3)/4");
}

TEST_CASE("a remainder is bounded by its divisor") {
  const Dim h = symbolic({"height", 32, 640}), padding = (h + 31) / 32 * 32 - h;
  CHECK((padding.lower() == 0 && padding.upper() == 31));
  CHECK(h + max(padding, 0) == (h + 31) / 32 * 32);
  CHECK(min(h / 2 * 2, h) == h / 2 * 2);
  CHECK((1 - h) / 2 == (h + 1) / 2 - h);
}

TEST_CASE("sums of quotients stay within their bounds") {
  std::mt19937 random(1);
  const auto small = [&] { return static_cast<int64_t>(random() % 13) - 6; };
  const Dim x = symbolic({"x", 1, 40});
  for (int trial = 0; trial < 300; ++trial) {
    Dim sum = x * small();
    for (int term = 0; term < 3; ++term) sum = sum + ((term == 2 ? sum : x) + small()) / (small() + 8) * small();
    for (int64_t value = 1; value <= 40; value += 3) {
      const int64_t actual = evaluate(sum, [&](const Symbol&) { return value; });
      INFO(to_string(sum));
      REQUIRE((sum.lower() <= actual && actual <= sum.upper()));
    }
  }
}

TEST_CASE("an overflow saturates, and division rounds down") {
  CHECK(Dim(int64_t{1} << 40) * (int64_t{1} << 40) == INT64_MAX);
  CHECK(Dim(-7) / 2 == -4);
}

TEST_CASE("random expressions keep their value and stay within their bounds") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t x = 1 + random() % 20, y = 3 + random() % 5;
    std::vector<std::pair<Dim, int64_t>> pool{
        {symbolic({"x", 1, 20}), x}, {symbolic({"y", 3, 7}), y}, {2, 2}, {3, 3}, {-5, -5}};
    for (int step = 0; step < 8; ++step) {
      const auto op = static_cast<DimOp>(random() % 5);
      const auto [a, a_value] = pool[random() % pool.size()];
      const auto [b, b_value] = pool[random() % pool.size()];
      if (op == DimOp::floor_divide && b.lower() < 1) continue;
      const auto [dim, value] = pool.emplace_back(Dim::combine(op, a, b), compute(op, a_value, b_value));
      INFO(to_string(dim));
      REQUIRE(evaluate(dim, [&](const Symbol& symbol) { return symbol.name == "x" ? x : y; }) == value);
      REQUIRE((dim.lower() <= value && value <= dim.upper()));
    }
  }
}

}  // namespace nopal
