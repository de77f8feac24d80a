nopal_library(primitives PUBLIC nopal_schemas)
target_compile_options(nopal_primitives PRIVATE -fno-exceptions -fno-rtti)
