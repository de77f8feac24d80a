// Where attention finds a head's vector for a token, in either layout of its inputs. Freestanding.
#pragma once

#include "lib/primitives/tensor.h"

namespace nopal {

struct Heads {
  float* data;
  int64_t tokens, size;
  int64_t batch_stride, head_stride, token_stride;

  // Of [batch, tokens, count * size] or of [batch, count, tokens, size].
  static Heads of(const Tensor& tensor, int64_t count) {
    const bool is_packed = tensor.rank == 3;
    const int64_t size = is_packed ? tensor.columns() / count : tensor.columns();
    return {static_cast<float*>(tensor.data),
            tensor.shape[tensor.rank - 2],
            size,
            tensor.strides[0],
            is_packed ? size : tensor.strides[1],
            tensor.pitch()};
  }

  float* at(int64_t batch, int64_t head, int64_t token) const {
    return data + batch * batch_stride + head * head_stride + token * token_stride;
  }
};

}  // namespace nopal
