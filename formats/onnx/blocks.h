// Emits blocks: the pairs of markers, and what must be put right where tensors cross them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/onnx/emitter.h"

namespace nopal::importer {

// A condition or a count, which ONNX gives in any shape of one element.
Value& scalar_of(Emitter& n, Value& x, ElementType element);

// Whether a boolean scalar is a constant that holds.
bool is_true(const Value& condition);

// The tensors that a branch gives, or else why it can't run.
struct BranchResults {
  std::vector<Value*> tensors;
  std::string failure;
};
using Branch = std::function<BranchResults()>;

// One of the branches may fail. Where their results differ in a size, that becomes a size that is set at run time.
std::vector<Value*> emit_if(Emitter& n, Value& condition, const Branch& first, const Branch& second);

struct LoopStart {
  Value* trips;      // an i64 scalar
  Value* condition;  // a boolean scalar
  Dim bound;
  std::string bound_name;
  std::vector<Value*> carried;
  std::vector<Value*> scanned;
};

struct Iteration {
  Value* number;
  std::vector<Value*> carried;
  std::vector<Value*> entries;  // of the scanned tensors
};

struct Handover {
  Value* condition = nullptr;  // null goes on
  std::vector<Value*> carried;
  std::vector<Value*> stacked;
};

struct LoopResults {
  Value* count = nullptr;
  std::vector<Value*> carried;
  std::vector<Value*> stacks;  // as long as the bound
};

using LoopBody = std::function<Handover(const Iteration&)>;

// Throws Unsupported if a carried tensor changes its shape, or an entry's shape varies. Whatever is thrown, the block
// is closed, and is dead code.
LoopResults emit_loop(Emitter& n, const LoopStart& start, const LoopBody& body);

// One iteration for each entry of the scanned tensors, of which there is at least one. A few are unrolled. Neither the
// iterations' number nor their count is given.
LoopResults emit_scan(Emitter& n, const std::vector<Value*>& carried, const std::vector<Value*>& scanned,
                      const LoopBody& body);

// A new symbol, which has the value of an i64 scalar from here to the end of the block.
Dim emit_size(Emitter& n, Value& scalar, const std::string& name, int64_t lower, int64_t upper);

// The first part of a tensor that was padded to cross a marker.
Value& unpadded(Emitter& n, Value& padded, const Sizes& sizes);

}  // namespace nopal::importer
