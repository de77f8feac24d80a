// Immutable bytes that keep their owner alive: a vector, a string or a mapped file. Copies and slices share them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace nopal {

class Bytes {
 public:
  Bytes() = default;
  Bytes(std::span<const std::byte> view, std::shared_ptr<const void> owner) : view_(view), owner_(std::move(owner)) {}

  // Takes over a contiguous container.
  template <class Container>
  static Bytes own(Container container) {
    auto owner = std::make_shared<const Container>(std::move(container));
    return {std::as_bytes(std::span(*owner)), owner};
  }

  const std::byte* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  std::span<const std::byte> view() const { return view_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }
  Bytes slice(size_t offset, size_t count) const { return {view_.subspan(offset, count), owner_}; }

 private:
  std::span<const std::byte> view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace nopal
