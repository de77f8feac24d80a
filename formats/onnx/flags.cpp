// The values of --input-shape and --dim.
#include <charconv>
#include <optional>

#include "formats/onnx/import.h"
#include "lib/primitives/primitive.h"
#include "lib/support/error.h"

namespace nopal {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  int64_t size = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (fault != std::errc() || end != text.data() + text.size() || size < 0 || size > max_elements) return std::nullopt;
  return size;
}

}  // namespace

InputShape parse_input_shape(std::string_view text) {
  const auto failure = [&](const std::string& cause) {
    return Error("--input-shape {}: {}", text, cause).advise("write it as in --input-shape pixel_values:1x3x224x224");
  };
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) throw failure("it doesn't start with an input's name and ':'");
  InputShape shape{std::string(text.substr(0, colon))};
  if (text.substr(colon + 1) == "scalar") return shape;
  for (size_t separator = colon; separator != std::string_view::npos;) {
    const size_t start = separator + 1;
    separator = text.find_first_of("xX,", start);
    const std::string_view word = text.substr(start, separator - start);
    const std::optional<int64_t> size = parse_size(word);
    if (!size) throw failure(fmt::format("'{}' is not a size", word));
    shape.sizes.push_back(*size);
  }
  if (shape.sizes.size() > max_rank) throw failure(fmt::format("the limit is {} axes", max_rank));
  return shape;
}

Symbol parse_dim(std::string_view text) {
  const auto failure = [&](const std::string& cause) {
    return Error("--dim {}: {}", text, cause).advise("write it as in --dim sequence=1..512, or --dim batch=4");
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) throw failure("it doesn't start with a name and '='");
  const std::string_view range = text.substr(equals + 1);
  const size_t dots = range.find("..");
  const std::optional<int64_t> lower = parse_size(range.substr(0, dots));
  const std::optional<int64_t> upper = dots == std::string_view::npos ? lower : parse_size(range.substr(dots + 2));
  if (!lower || !upper) throw failure(fmt::format("'{}' is neither a size nor a range of sizes", range));
  if (*lower > *upper) throw failure("the lower bound is above the upper");
  return {std::string(text.substr(0, equals)), *lower, *upper};
}

}  // namespace nopal
