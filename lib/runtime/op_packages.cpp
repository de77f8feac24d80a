#include "lib/runtime/op_packages.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "lib/runtime/status.h"

namespace nopal::runtime {
namespace {

// Filled from the front and never emptied, so a run can search it with no lock.
std::array<std::atomic<const nopal_op_package*>, NOPAL_OP_MAX_PACKAGES> registered_packages;

const nopal_op* op_named(const nopal_op_package& package, std::string_view name) {
  const std::span ops(package.ops, package.op_count);
  const auto found = std::ranges::find_if(ops, [name](const nopal_op& op) { return op.name == name; });
  return found != ops.end() ? &*found : nullptr;
}

Status check_package(const nopal_op_package* package) {
  if (package == nullptr) return fail(NOPAL_BAD_ARGUMENT, "the package is NULL");
  if (package->version != NOPAL_OP_VERSION) {
    return fail(NOPAL_BAD_ARGUMENT, "the package is of version %u of nopal_op.h, but this Nopal takes version %d",
                package->version, NOPAL_OP_VERSION);
  }
  if (package->ops == nullptr || package->op_count == 0) return fail(NOPAL_BAD_ARGUMENT, "the package is empty");
  for (const nopal_op& op : std::span(package->ops, package->op_count)) {
    if (op.name == nullptr || op.shape == nullptr || op.run == nullptr) {
      return fail(NOPAL_BAD_ARGUMENT, "the package's operator %td lacks its name, its shape rule or its function",
                  &op - package->ops);
    }
    if (op_named(*package, op.name) != &op) return fail(NOPAL_BAD_ARGUMENT, "the package has '%s' twice", op.name);
  }
  return NOPAL_OK;
}

}  // namespace

const nopal_op* find_packaged_op(std::string_view name) {
  for (const nopal_op_package* package : registered_packages) {
    if (package == nullptr) break;
    if (const nopal_op* op = op_named(*package, name)) return op;
  }
  return nullptr;
}

Fault list_attributes(const schema::Custom& params, OpAttributes& attributes) {
  const size_t count = flatbuffers::VectorLength(params.attributes());
  if (count > NOPAL_OP_MAX_ATTRIBUTES) return "it has more than 32 attributes";
  for (uint32_t i = 0; i < count; ++i) {
    const schema::CustomAttribute& stored = *params.attributes()->Get(i);
    nopal_op_attribute& attribute = attributes[i] = {.name = stored.name()->c_str()};
    if (const auto* integers = stored.integers(); flatbuffers::VectorLength(integers) > 0) {
      if (reinterpret_cast<uintptr_t>(integers->Data()) % sizeof(int64_t) != 0) return "an attribute is misaligned";
      attribute.integers = integers->data();
      attribute.count = integers->size();
    } else if (flatbuffers::VectorLength(stored.reals()) > 0) {
      attribute.reals = stored.reals()->data();
      attribute.count = stored.reals()->size();
    } else if (stored.text() != nullptr) {
      attribute.text = stored.text()->c_str();
      attribute.count = stored.text()->size();
    }
  }
  attributes[count] = {};
  return nullptr;
}

extern "C" nopal_status nopal_register_op_package(const nopal_op_package* package) {
  NOPAL_TRY(check_package(package));
  for (std::atomic<const nopal_op_package*>& place : registered_packages) {
    const nopal_op_package* earlier = nullptr;
    if (place.compare_exchange_strong(earlier, package) || earlier == package) return NOPAL_OK;
    for (const nopal_op& op : std::span(package->ops, package->op_count)) {
      if (op_named(*earlier, op.name) != nullptr) {
        return fail(NOPAL_BAD_ARGUMENT, "an earlier package has '%s' too", op.name);
      }
    }
  }
  return fail(NOPAL_OUT_OF_RESOURCES, "there are %d packages already", NOPAL_OP_MAX_PACKAGES);
}

}  // namespace nopal::runtime
