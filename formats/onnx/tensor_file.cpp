#include "formats/onnx/tensor_file.h"

#include "formats/onnx/model.h"
#include "formats/onnx/tensors.h"

namespace nopal {

Array read_onnx_tensor(const std::filesystem::path& path) {
  const importer::OnnxTensor tensor = importer::read_lone_tensor(path);
  try {
    importer::ExternalFiles files(path);
    return importer::load_tensor(tensor, files);
  } catch (const Error& error) {
    const Error placed = error.within(path.string());
    throw placed.advice().empty() ? placed.advise("save the sample again, as a tensor of numbers") : placed;
  }
}

std::string read_onnx_tensor_name(const std::filesystem::path& path) { return importer::read_lone_tensor(path).name; }

}  // namespace nopal
