add_subdirectory(nopal-run)
if(NOPAL_COMPILER)
  add_subdirectory(nopal)
endif()
