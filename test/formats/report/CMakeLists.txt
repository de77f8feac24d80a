find_package(nlohmann_json REQUIRED)
nopal_test(report nopal_report nlohmann_json::nlohmann_json)
