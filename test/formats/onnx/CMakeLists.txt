include(${PROJECT_SOURCE_DIR}/cmake/OnnxProto.cmake)
nopal_test(onnx nopal_onnx ONNX::onnx_proto)
