#include "test/lib/kernels/direct_call.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <map>

#include "lib/primitives/elements.h"
#include "lib/primitives/primitive.h"
#include "lib/targets/routines.h"
#include "test/support/catch.h"

namespace nopal {
namespace {

constexpr uint8_t untouched = 0xa5;

// Bytes that end where an unreadable page begins.
class Guarded {
 public:
  explicit Guarded(size_t size) : size_(size), page_(sysconf(_SC_PAGESIZE)), usable_(round_up(size, page_)) {
    mapping_ = static_cast<uint8_t*>(mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    protect(PROT_READ | PROT_WRITE);
    std::memset(mapping_ + page_, untouched, usable_);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapping_, usable_ + 2 * page_); }

  uint8_t* data() const { return mapping_ + page_ + usable_ - size_; }
  void protect(int access) const { REQUIRE(mprotect(mapping_ + page_, usable_, access) == 0); }
  bool is_untouched() const {
    return std::all_of(mapping_ + page_, mapping_ + page_ + usable_, [](uint8_t byte) { return byte == untouched; });
  }

 private:
  size_t size_, page_, usable_;
  uint8_t* mapping_;
};

class Buffers {
 public:
  void* raw(size_t size) { return buffers_.emplace_back(size).data(); }
  const Guarded& last() const { return buffers_.back(); }

  Tensor* with_gaps(Tensor tensor, int row_gap) {
    tensor.set_strides(tensor.rank > 1 ? tensor.columns() + row_gap : 0);
    const int64_t elements = tensor.count() == 0 ? 0 : (tensor.rows() - 1) * tensor.pitch() + tensor.columns();
    tensor.data = raw(elements * size_of(tensor.element));
    return &tensors_.emplace_back(tensor);
  }

  const Tensor* read_only(const Array& array, const Packing& packing, int row_gap) {
    Tensor* tensor = with_gaps(array.tensor(), row_gap);
    tensor->packing = packing;
    if (packing)
      tensor->data = std::memcpy(raw(array.bytes.size()), array.bytes.data(), array.bytes.size());
    else
      copy_elements(array.tensor(), *tensor);
    last().protect(PROT_READ);
    return tensor;
  }

 private:
  std::list<Guarded> buffers_;
  std::list<Tensor> tensors_;
};

// Tasks run backwards, because no order is promised.
[[clang::no_sanitize("function")]] void prepare_and_run(const kernels::Call& call, Buffers& buffers) {
  kernels::Schedule schedule{};
  REQUIRE(reinterpret_cast<kernels::Prepare>(call.routines[0])(&call, &schedule) == kernels::Status::ok);
  kernels::Task task{.scratch = buffers.raw(round_up(schedule.scratch_bytes, 8)),
                     .shared_scratch = buffers.raw(round_up(schedule.shared_scratch_bytes, 8))};
  bool all_ran = true;
  for (task.phase = 0; task.phase < kernels::max_phases; ++task.phase) {
    for (task.index = schedule.tasks[task.phase] - 1; task.index >= 0; --task.index)
      all_ran &= schedule.run(&call, &task) == kernels::Status::ok;
  }
  REQUIRE(all_ran);
}

}  // namespace

kernels::Routine built_routine(std::string_view name) {
  static std::map<std::string, Guarded, std::less<>> copies;
  const std::span<const std::byte> code = routine_code(name);
  const auto [entry, is_new] = copies.try_emplace(std::string(name), round_up(code.size(), kernels::alignment));
  char* start = reinterpret_cast<char*>(entry->second.data());
  if (is_new) {
    std::memcpy(start, code.data(), code.size());
    entry->second.protect(PROT_READ | PROT_EXEC);
    __builtin___clear_cache(start, start + code.size());
  }
  return reinterpret_cast<kernels::Routine>(start);
}

Array call_directly(const Node& node, const CallSettings& settings) {
  const Binding& binding = node.binding.value();
  Buffers buffers;
  std::vector<const Tensor*> inputs;
  for (const Value* input : node.inputs())
    inputs.push_back(buffers.read_only(input->constant(), input->type.packing, settings.row_gap));
  for (const Array& constant : binding.constants) inputs.push_back(buffers.read_only(constant, {}, 0));

  Array blank{.element = node.output().type.element};
  for (const Dim dim : node.output().shape()) blank.shape.push_back(dim.upper());
  blank.bytes = Bytes::own(std::vector<uint8_t>(node.output().type.max_bytes(), untouched));
  Tensor* output = buffers.with_gaps(blank.tensor(), settings.row_gap);
  const Guarded& output_buffer = buffers.last();

  std::vector<int64_t> dims(node.dims().size());
  std::ranges::transform(node.dims(), dims.begin(), &Dim::upper);
  std::vector<kernels::Routine> routines(binding.routines.size());
  std::ranges::transform(binding.routines, routines.begin(), settings.routine);
  prepare_and_run(
      {inputs.data(), &output, dims.data(), binding.params.data(), routines.data(), buffers.raw(binding.state_bytes),
       static_cast<int>(inputs.size()), 1, static_cast<int>(dims.size()), settings.threads},
      buffers);

  Array result = copy_of(*output);
  copy_elements(blank.tensor(), *output);
  REQUIRE(output_buffer.is_untouched());
  return result;
}

}  // namespace nopal
