nopal_library(targets PUBLIC nopal_ir PRIVATE nopal_kernels)
