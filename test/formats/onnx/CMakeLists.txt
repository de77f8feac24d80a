find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
nopal_test(onnx nopal_onnx onnx_proto)
