nopal_library(config PRIVATE nopal_json)
