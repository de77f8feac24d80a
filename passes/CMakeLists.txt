nopal_library(passes PUBLIC nopal_ir nopal_targets)
