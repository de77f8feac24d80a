// Heap memory without operator new, which would throw and would need the C++ library.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>

#include "lib/runtime/status.h"

namespace nopal::runtime {

// An array whose size is set once.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    std::destroy_n(data_, size_);
    std::free(static_cast<void*>(data_));
  }

  [[nodiscard]] Status allocate(size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    data_ = static_cast<T*>(std::calloc(count > 0 ? count : 1, sizeof(T)));
    if (data_ == nullptr) return fail(NOPAL_OUT_OF_RESOURCES, "out of memory for a table of %zu entries", count);
    std::uninitialized_value_construct_n(data_, count);
    size_ = count;
    return NOPAL_OK;
  }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

  // Hands out the next elements that have not been handed out.
  std::span<T> take(size_t count) { return {data_ + std::exchange(taken_, taken_ + count), count}; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
  size_t taken_ = 0;
};

}  // namespace nopal::runtime
