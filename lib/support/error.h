// The one exception that the compiler throws. `main` prints it and exits with status 2.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace nopal {

// The message says where (file, node or tensor) and why. The advice says what to do.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}

  // throw Error("{}: the file is empty", name).advise("export the model again");
  template <class... Arguments>
  Error advise(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    Error advised = *this;
    advised.advice_ = fmt::format(format, std::forward<Arguments>(arguments)...);
    return advised;
  }

  // The same error, with a wider place in front: "resnet.onnx: " + message.
  Error within(const std::string& place) const { return Error("{}: {}", place, what()).advise("{}", advice_); }

  const std::string& advice() const { return advice_; }

 private:
  std::string advice_;
};

}  // namespace nopal
