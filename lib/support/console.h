// What both programs say on standard error, and how they end.
#pragma once

#include <functional>
#include <string_view>

namespace nopal {

inline constexpr int exit_done = 0;
inline constexpr int exit_check_failed = 1;
inline constexpr int exit_bad_input = 2;

void warn(std::string_view message);

// Gives the exit status of `work`. If that throws, or its results can't be written, says why and gives exit_bad_input.
int run_program(const std::function<int()>& work);

}  // namespace nopal
