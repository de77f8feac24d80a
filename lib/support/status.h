// The runtime's statuses as Errors.
#pragma once

#include <string>

#include "lib/runtime/nopal.h"

namespace nopal {

// Unless the status is NOPAL_OK, throws "PLACE: the runtime's message", with advice that suits the status.
void expect_ok(nopal_status status, const std::string& place);

}  // namespace nopal
