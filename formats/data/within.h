// Puts a place, such as a file's name, in front of any Error that some work throws.
#pragma once

#include <string>

#include "lib/support/error.h"

namespace nopal {

template <class Work>
auto within(const std::string& place, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace nopal
