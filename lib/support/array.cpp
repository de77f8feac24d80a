#include "lib/support/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <functional>
#include <numeric>

#include "lib/primitives/elements.h"
#include "lib/support/error.h"
#include "lib/support/large_bytes.h"

namespace nopal {

int64_t Array::count() const { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

Tensor Array::tensor() const {
  if (shape.size() > max_rank) throw Error("a tensor has {} axes, and the limit is {}", shape.size(), max_rank);
  Tensor view{.data = const_cast<std::byte*>(bytes.data()), .element = element, .rank = static_cast<int>(shape.size())};
  std::ranges::copy(shape, view.shape);
  view.set_strides();
  return view;
}

void Array::expect_element(ElementType expected) const {
  if (element != expected) throw Error("a tensor holds {} where {} is needed", name_of(element), name_of(expected));
}

Array copy_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.count() * size_of(tensor.element));
  Tensor dense = tensor;
  dense.data = bytes.data();
  dense.set_strides();
  copy_elements(tensor, dense);
  return {tensor.element, {tensor.shape, tensor.shape + tensor.rank}, Bytes::own(std::move(bytes))};
}

Array cast(const Array& array, ElementType element) {
  if (array.element == element) return array;
  const int64_t count = array.count();
  ByteBuffer bytes(count * size_of(element));
  const Tensor from = array.tensor(), to{.data = bytes.as().data(), .element = element};
  for (int64_t i = 0; i < count; ++i) cast_element(from, i, to, i);
  release_pages(array.bytes.view());
  return {element, array.shape, std::move(bytes).finish()};
}

std::string shape_text(std::span<const int64_t> shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

}  // namespace nopal
