nopal_library(passes PUBLIC nopal_config nopal_ir nopal_targets)
