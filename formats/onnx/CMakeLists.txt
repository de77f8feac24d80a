find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
nopal_library(onnx PUBLIC nopal_ir PRIVATE nopal_runtime onnx_proto)
