// What this CPU may run, by the names that targets and plans use.
#pragma once

#include <string_view>

namespace nopal {

// x86-64: "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni".
// AArch64: "neon", "dotprod".
// A feature counts only if the operating system supports it too. Any other name gives false.
bool cpu_has(std::string_view name);

}  // namespace nopal
