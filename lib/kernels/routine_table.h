// Every routine's machine code, as the build embeds it in the converter.
#pragma once

#include <stddef.h>

namespace nopal::kernels {

struct BuiltRoutine {
  const char* name;
  const char* code;
  size_t bytes;
};

// Ends with a row whose name is null.
extern const BuiltRoutine built_routines[];

}  // namespace nopal::kernels
