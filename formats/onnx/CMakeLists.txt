include(${PROJECT_SOURCE_DIR}/cmake/OnnxProto.cmake)
nopal_library(onnx PUBLIC nopal_ir PRIVATE nopal_runtime ONNX::onnx_proto)
