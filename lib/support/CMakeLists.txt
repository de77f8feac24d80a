nopal_library(support PUBLIC nopal_runtime PRIVATE ${CMAKE_DL_LIBS})
if(CMAKE_CROSSCOMPILING)
  # The installed library is for the host, but its headers suit any CPU.
  target_compile_definitions(nopal_support PUBLIC FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
  target_link_libraries(nopal_support PUBLIC fmt::fmt)
endif()
