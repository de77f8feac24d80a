// Transpose, slice, concat and broadcast, each as copies between strided views. A copy whose source is its destination
// is what the memory plan calls a view, and is left out.
#include "lib/kernels/common/shuffle.h"
#include "lib/kernels/common/strided_copy.h"

namespace nopal::kernels::NOPAL_ISA {
namespace {

// The state has room for a copy for each input.
struct Copies {
  int64_t count;
  int64_t parts;

  StridedCopy* list() { return reinterpret_cast<StridedCopy*>(this + 1); }
};
static_assert(sizeof(Copies) + sizeof(StridedCopy) <= state_bytes);

// Colour planes to pixels, which the compiler turns into shuffles.
template <class Word>
void interleave_planes(const CopyMatrix& matrix, const uint8_t* from, uint8_t* to) {
  const int64_t pixels = matrix.rows.size, plane = matrix.columns.from / int64_t{sizeof(Word)};
  const auto* __restrict planes = reinterpret_cast<const Word*>(from);
  auto* __restrict joined = reinterpret_cast<Word*>(to);
  if (matrix.columns.size != 3) return copy_words<Word>(matrix, from, to);  // a task's share of a tiny picture
#pragma clang loop vectorize(assume_safety) interleave(disable)
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    NOPAL_UNROLL
    for (int64_t colour = 0; colour < 3; ++colour) joined[pixel * 3 + colour] = planes[colour * plane + pixel];
  }
}

// Where there are masked stores, they are of whole registers.
template <class Line>
NOPAL_INLINE void store_line(uint8_t* to, Line line, int64_t bytes) {
  if constexpr (vector_bytes < 64) return store_first(to, line, bytes);
  Codes wide{};
  __builtin_memcpy(&wide, &line, sizeof line);
  store_first(to, wide, bytes);
}

// Up to Side by Side words, through registers.
template <class Word, int Side>
NOPAL_INLINE void transpose_block(const CopyMatrix& matrix, const uint8_t* from, uint8_t* to) {
  using Line = Vector<Word, Side>;
  const int64_t rows = smaller(matrix.rows.size, Side), columns = smaller(matrix.columns.size, Side);
  Line lines[Side];
  NOPAL_UNROLL
  for (int64_t i = 0; i < Side; ++i) {
    lines[i] = load_first<Line>(from, rows * sizeof(Word));
    from += i + 1 < columns ? matrix.columns.from : 0;
  }
  transpose_square(lines);
  NOPAL_UNROLL
  for (int64_t i = 0; i < Side; ++i) {
    if (i < rows) store_line(to + i * matrix.rows.to, lines[i], columns * sizeof(Word));
  }
}

// The last blocks overlap those before them.
template <class Word, int Side>
void transpose_blocks(const CopyMatrix& shared, const uint8_t* from, uint8_t* to) {
  const CopyMatrix matrix = shared;
  const auto [rows, columns, item_bytes] = matrix;
  for (int64_t next_row = 0; next_row < rows.size; next_row += Side) {
    const int64_t row = larger(smaller(next_row, rows.size - Side), 0);
    for (int64_t next_column = 0; next_column < columns.size; next_column += Side) {
      const int64_t column = larger(smaller(next_column, columns.size - Side), 0);
      transpose_block<Word, Side>(matrix, from + row * item_bytes + column * columns.from,
                                  to + row * rows.to + column * item_bytes);
    }
  }
}

// Every other word of each row.
template <class Word>
void copy_alternate(const CopyMatrix& matrix, const uint8_t* from, uint8_t* to) {
  constexpr int64_t width = vector_bytes / sizeof(Word);
  using Words = Vector<Word, width>;
  const CopyAxis rows = matrix.rows;
  for (int64_t row = 0, columns = matrix.columns.size; row < rows.size; ++row, from += rows.from, to += rows.to) {
    int64_t i = 0;
    for (; i + width < columns; i += width) {
      const uint8_t* pairs = from + 2 * i * sizeof(Word);
      store(to + i * sizeof(Word),
            shuffled<[](int lane) { return 2 * lane; }>(load<Words>(pairs), load<Words>(pairs + vector_bytes)));
    }
    for (; i < columns; ++i) store(to + i * sizeof(Word), load<Word>(from + 2 * i * sizeof(Word)));
  }
}

// For the sizes of codes and floats, whose shuffles are worth their code.
template <class Word, int Side>
CopyItems shuffling_copy_for(const CopyMatrix& matrix) {
  const auto [rows, columns, item_bytes] = matrix;
  if (columns.to != item_bytes || columns.from == 0) return plain_copy_for(matrix);
  if (rows.from == item_bytes) {
    if (columns.size == 3 && rows.to == 3 * item_bytes && columns.from % item_bytes == 0)
      return interleave_planes<Word>;
    if (smaller(rows.size, columns.size) >= 4) return transpose_blocks<Word, Side>;
  }
  return columns.from == 2 * item_bytes ? copy_alternate<Word> : plain_copy_for(matrix);
}

CopyItems byte_copy_for(const CopyMatrix& matrix) {
  return matrix.item_bytes == 1 ? shuffling_copy_for<uint8_t, 16>(matrix) : plain_copy_for(matrix);
}

CopyItems word_copy_for(const CopyMatrix& matrix) {
  return matrix.item_bytes == 4 ? shuffling_copy_for<uint32_t, lanes>(matrix) : plain_copy_for(matrix);
}

StridedCopy copy_of_input(const Call* call, const Tensor& x) {
  const auto& [kind, values] = params_of<CopyParams>(call);
  const Tensor& y = *call->outputs[0];
  const int64_t bytes = size_of(y.element);
  StridedCopy copy(x.data, y.data);
  for (int i = 0; i < y.rank; ++i) {
    CopyAxis axis{y.shape[i], 0, y.strides[i] * bytes};
    if (kind == CopyParams::transpose) {
      axis.from = x.strides[values[i]] * bytes;
    } else if (kind == CopyParams::slice) {
      copy.shift(call->dims[i] * x.strides[i] * bytes, 0);
      axis.from = x.strides[i] * values[i] * bytes;
    } else {
      if (kind == CopyParams::concat) axis.size = x.shape[i];
      axis.from = byte_stride(x, i, y.rank);
    }
    copy.add(axis);
  }
  return copy;
}

Status run_copy(const Call* call, const Task* task) {
  auto& copies = state_of<Copies>(call);
  for (int64_t i = 0; i < copies.count; ++i) copies.list()[i].run(task->index, copies.parts);
  return Status::ok;
}

}  // namespace

extern "C" Status NOPAL_ROUTINE(copy)(const Call* call, Schedule* schedule) {
  const auto& [kind, values] = params_of<CopyParams>(call);
  const Tensor& y = *call->outputs[0];
  const int64_t element_bytes = size_of(y.element);
  schedule->run = run_copy;
  if (y.count() == 0) return Status::ok;

  auto& copies = state_of<Copies>(call) = {};
  int64_t total = 0;
  for (int64_t piece = 0, position = 0; piece < call->input_count; ++piece) {
    const Tensor& x = *call->inputs[piece];
    StridedCopy copy = copy_of_input(call, x);
    if (kind == CopyParams::concat) {
      copy.shift(0, position * y.strides[values[0]] * element_bytes);
      position += x.shape[values[0]];
    }
    const int64_t bytes = copy.settle(element_bytes, element_bytes == 4 ? word_copy_for : byte_copy_for);
    if (bytes > 0) copies.list()[copies.count++] = copy;
    total += bytes;
  }
  schedule->tasks[0] = copies.parts = total == 0 ? 0 : task_count(total / 8, call->threads);
  return Status::ok;
}

}  // namespace nopal::kernels::NOPAL_ISA
