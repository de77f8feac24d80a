find_package(fmt REQUIRED)
nopal_library(support PUBLIC nopal_primitives fmt::fmt)
