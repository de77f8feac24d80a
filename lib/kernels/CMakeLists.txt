nopal_library(kernels SOURCES call.h PUBLIC nopal_primitives)
