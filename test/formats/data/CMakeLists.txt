find_package(PNG REQUIRED)
nopal_test(data nopal_data PNG::PNG)

# For the Python tests.
add_executable(dump_samples tool/dump_samples.cpp)
target_link_libraries(dump_samples PRIVATE nopal_data)
set_target_properties(dump_samples PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
add_dependencies(tests dump_samples)
