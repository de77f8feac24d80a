// If, and the operators that pass their input on.
#include <utility>

#include "formats/onnx/blocks.h"
#include "formats/onnx/flow.h"
#include "formats/onnx/operators.h"

namespace nopal::importer {
namespace {

Value& lower_identity(Lowering& n) { return n.input(); }

Value& lower_dropout(Lowering& n) {
  n.disregard({"ratio", "seed", "is_test"});
  if (n.has_input(2) && n.size_input(2) != 0 && !(n.has_input(1) && n.reals_input(1) == std::vector{0.0F})) {
    throw Unsupported("training mode is not supported");
  }
  const ElementType mask = n.opset() < 10 ? n.input().type.element : ElementType::boolean;
  if (n.wants(1)) n.set_output(1, n.broadcast(n.number(1, mask), sizes_of(n.input())));
  return n.input();
}

std::vector<Value*> branch_outputs(Lowering& n, std::string_view branch) {
  std::vector<Value*> outputs = n.inline_graph(branch);
  if (outputs.size() != n.output_count())
    throw Error("it has {} outputs, but its branch has {}", n.output_count(), outputs.size());
  return outputs;
}

// An If whose condition is computed at run time. Only tensors leave a block, so sequences are taken apart on the way.
class RunTimeIf {
 public:
  explicit RunTimeIf(Lowering& n) : n_(n) {}

  std::vector<Value*> lower(Value& condition) {
    const std::vector<Value*> tensors =
        emit_if(n_, condition, [this] { return first_branch(); }, [this] { return second_branch(); });
    std::vector<Value*> outputs;
    auto next = tensors.begin();
    for (const int64_t form : forms_) {
      if (form == one_tensor) {
        outputs.push_back(*next++);
      } else if (form == no_tensor) {
        outputs.push_back(&n_.flow().hold_nothing(n_));
      } else {
        outputs.push_back(&n_.flow().hold_items(n_, {next, next + form}));
        next += form;
      }
    }
    return outputs;
  }

 private:
  static constexpr int64_t one_tensor = -1, no_tensor = -2;  // the form of a sequence is its length

  // Goes on to the second branch whatever the first lacks, so that one run lists all that is unsupported.
  BranchResults first_branch() {
    try {
      return lower_branch("then_branch");
    } catch (const Lost&) {
      is_lost_ = true;
      return {};
    }
  }

  BranchResults second_branch() {
    BranchResults results = lower_branch("else_branch");
    if (is_lost_) throw Lost();
    return results;
  }

  BranchResults lower_branch(const char* branch) {
    try {
      return {take_apart(branch_outputs(n_, branch))};
    } catch (const Invalid& error) {
      if (std::exchange(has_failed_, true)) throw;
      const std::string what =
          fmt::format("the {} of the If that makes '{}' can't run at these input shapes", branch, n_.name());
      n_.flow().note(fmt::format("{}, so a run that takes it will fail: {}", what, error.what()));
      return {.failure = fmt::format("{}: {}", what, error.what())};
    }
  }

  std::vector<Value*> take_apart(const std::vector<Value*>& outputs) {
    std::vector<Value*> tensors;
    std::vector<int64_t> forms;
    for (Value* output : outputs) {
      if (!n_.wants(forms.size()) || n_.flow().is_nothing(*output)) {
        forms.push_back(no_tensor);
      } else if (const Sequence* sequence = n_.flow().sequence_if(*output)) {
        const std::vector<Value*> items = items_of(n_, *sequence);
        tensors.insert(tensors.end(), items.begin(), items.end());
        forms.push_back(std::ssize(items));
      } else {
        tensors.push_back(output);
        forms.push_back(one_tensor);
      }
    }
    if (!forms_.empty() && forms_ != forms) {
      throw Unsupported(
          "its condition decides a sequence's length or whether an optional is empty, which must be known when "
          "converting");
    }
    forms_ = forms;
    return tensors;
  }

  Lowering& n_;
  std::vector<int64_t> forms_;  // of each output
  bool has_failed_ = false;
  bool is_lost_ = false;
};

Value& lower_if(Lowering& n) {
  n.disregard({"then_branch", "else_branch"});
  Value& condition = scalar_of(n, n.input(), ElementType::boolean);
  const std::vector<Value*> outputs = condition.is_constant()
                                          ? branch_outputs(n, is_true(condition) ? "then_branch" : "else_branch")
                                          : RunTimeIf(n).lower(condition);
  for (size_t i = 1; i < outputs.size(); ++i) n.set_output(i, *outputs[i]);
  return *outputs[0];
}

constexpr Operator control_table[] = {
    {"Dropout", lower_dropout},
    {"Identity", lower_identity, true},
    {"If", lower_if},
};

}  // namespace

Family control_operators() { return control_table; }

}  // namespace nopal::importer
