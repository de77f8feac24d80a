find_package(nlohmann_json REQUIRED)
nopal_library(report PUBLIC nopal_support PRIVATE nlohmann_json::nlohmann_json)
