find_library(FLATBUFFERS_LIBRARY flatbuffers REQUIRED)
nopal_library(ir PUBLIC nopal_support PRIVATE ${FLATBUFFERS_LIBRARY})
nopal_embed(nopal_ir primitives_schema ${PROJECT_SOURCE_DIR}/schemas/primitives.fbs)
