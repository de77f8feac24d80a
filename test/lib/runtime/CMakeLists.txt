nopal_test(runtime OPTIMIZED nopal_bundle)

# A C99 program that a test runs. Where it can be, it is linked without the C++ library, which the runtime must not need.
add_executable(run_from_c run_from_c.c)
set_target_properties(run_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
target_compile_options(run_from_c PRIVATE -pedantic)
target_link_libraries(run_from_c PRIVATE nopal_runtime)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT NOPAL_SANITIZE)
  target_link_options(run_from_c PRIVATE -nostdlib++)
endif()
add_dependencies(test_runtime run_from_c)
target_compile_definitions(test_runtime PRIVATE NOPAL_RUN_FROM_C="$<TARGET_FILE:run_from_c>")
