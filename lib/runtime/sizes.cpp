#include "lib/runtime/sizes.h"

namespace nopal::runtime {

void evaluate_dims(const schema::Program& program, std::span<const int64_t> symbols, std::span<int64_t> dims) {
  size_t next = 0;
  for (const schema::Dim& dim : span_of(program.dims())) {
    switch (dim.kind()) {
      case schema::DimKind::constant: dims[next++] = dim.a(); break;
      case schema::DimKind::symbol: dims[next++] = symbols[dim.a()]; break;
      default: dims[next++] = compute(op_of(dim.kind()), dims[dim.a()], dims[dim.b()]);
    }
  }
}

const schema::Dim* size_set_by(const schema::Step& step, const schema::Program& program) {
  const std::span<const uint32_t> dims = span_of(step.dims());
  const bool sets_size = step.op()->primitive_type() == schema::Primitive::SetSize && dims.size() == 1;
  return sets_size ? &span_of(program.dims())[dims[0]] : nullptr;
}

bool set_constant_shape(Tensor& tensor, const schema::Tensor& stored, const schema::Program& program) {
  return set_shape(tensor, stored, [dims = span_of(program.dims())](uint32_t dim) {
    return dims[dim].kind() == schema::DimKind::constant ? dims[dim].a() : -1;
  });
}

}  // namespace nopal::runtime
