// Catch2, under whichever of its two layouts the system has.
#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
#else
#include <catch2/catch.hpp>
// NOLINTNEXTLINE(readability-identifier-naming): the name in Catch2 3
inline auto ContainsSubstring(const std::string& text) { return Catch::Matchers::Contains(text); }
#endif
