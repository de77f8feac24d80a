# Gives this folder ONNX::onnx_proto. Older releases of ONNX leave out the namespace, and don't find Protobuf themselves.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
if(NOT TARGET ONNX::onnx_proto)
  add_library(ONNX::onnx_proto ALIAS onnx_proto)
endif()
