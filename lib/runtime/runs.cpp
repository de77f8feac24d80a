#include "lib/runtime/runs.h"

#include <cstring>

namespace nopal::runtime {

void copy_in(const void* dense, const Tensor& tensor) {
  const auto* next = static_cast<const std::byte*>(dense);
  for_each_byte_run(tensor, [&](std::span<std::byte> run) {
    std::memcpy(run.data(), next, run.size());
    next += run.size();
  });
}

void copy_out(const Tensor& tensor, void* dense) {
  auto* next = static_cast<std::byte*>(dense);
  for_each_byte_run(tensor, [&](std::span<const std::byte> run) {
    std::memcpy(next, run.data(), run.size());
    next += run.size();
  });
}

}  // namespace nopal::runtime
