nopal_library(bundle PUBLIC nopal_ir nopal_runtime nopal_targets)
