/* Custom operators: a package gives Nopal a shape rule and a function for each ONNX operator of its own. This header is
 * C99, docs/custom-operators.md is its guide, and examples/custom_operator is a whole package. */
#ifndef NOPAL_OP_H
#define NOPAL_OP_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */

#include "lib/runtime/nopal.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Of all that this header declares. A package of another version is refused. */
#define NOPAL_OP_VERSION 1

#define NOPAL_OP_MAX_TENSORS 16 /* inputs of one node, and outputs */
#define NOPAL_OP_MAX_ATTRIBUTES 32
#define NOPAL_OP_MAX_PACKAGES 64

/* An attribute of the ONNX node. One of the three pointers is set, or none for an empty list. */
typedef struct nopal_op_attribute {
  const char* name;
  const int64_t* integers;
  const float* reals;
  const char* text;
  size_t count; /* of the integers, the reals or the text's bytes; a single number is a list of one */
} nopal_op_attribute;

/* The size of an axis. When converting with --dim it may be variable: copy such a size whole, or make others from it
 * with `compute`. The rule is asked again before each run, when every size is fixed. */
typedef struct nopal_op_size {
  int64_t value;    /* the upper bound, if it is variable */
  int32_t variable; /* 0 if it is fixed */
} nopal_op_size;

typedef enum nopal_op_arithmetic {
  NOPAL_OP_ADD,
  NOPAL_OP_MULTIPLY,
  NOPAL_OP_DIVIDE, /* rounding down */
  NOPAL_OP_MIN,
  NOPAL_OP_MAX
} nopal_op_arithmetic;

typedef struct nopal_op_type {
  nopal_element element; /* ONNX's floats are all NOPAL_F32 */
  int32_t rank;
  nopal_op_size shape[NOPAL_MAX_RANK];
  const void* constant; /* the elements of an input that is a constant, or else NULL */
} nopal_op_type;

/* What a shape rule sees. It sets the element, the rank and the shape of every output. */
typedef struct nopal_op_types {
  const nopal_op_type* inputs;
  nopal_op_type* outputs;
  const nopal_op_attribute* attributes; /* the last is followed by one whose name is NULL */
  size_t input_count;
  size_t output_count;
  nopal_op_size (*compute)(nopal_op_size a, nopal_op_arithmetic operation, nopal_op_size b);
} nopal_op_types;

/* Dense, in C order, and in ONNX's layout. */
typedef struct nopal_op_tensor {
  void* data;   /* never write to an input's */
  size_t count; /* of the elements, which may be 0 */
  nopal_element element;
  int32_t rank;
  int64_t shape[NOPAL_MAX_RANK];
} nopal_op_tensor;

/* What the function sees, once the shape rule has accepted it. No output overlaps another tensor. */
typedef struct nopal_op_call {
  const nopal_op_tensor* inputs;
  const nopal_op_tensor* outputs;
  const nopal_op_attribute* attributes;
  size_t input_count;
  size_t output_count;
} nopal_op_call;

/* Both functions give NULL, or else a static text that says what is wrong. Any threads may call them at once, and the
 * same arguments must always give the same results. */
typedef struct nopal_op {
  const char* name; /* "domain::Type", as in the ONNX model; "Type" in the default domain */
  const char* (*shape)(const nopal_op_types* types);
  const char* (*run)(const nopal_op_call* call);
} nopal_op;

typedef struct nopal_op_package {
  uint32_t version; /* NOPAL_OP_VERSION */
  const nopal_op* ops;
  size_t op_count;
} nopal_op_package;

/* For an app that links a package. Call it before making a session. The package serves every model, and must live as
 * long as the process. Registering it again does nothing; another package with one of its names is refused. */
nopal_status nopal_register_op_package(const nopal_op_package* package);

/* For a shared library that `nopal` and `nopal-run` load. It is weak, so that an app can link several packages. */
#ifdef __cplusplus
#define NOPAL_OP_C_LINKAGE extern "C"
#else
#define NOPAL_OP_C_LINKAGE
#endif
#define NOPAL_EXPORT_OP_PACKAGE(package)                                                                             \
  NOPAL_OP_C_LINKAGE __attribute__((weak, visibility("default"))) const nopal_op_package* nopal_exported_op_package( \
      void) {                                                                                                        \
    return &(package);                                                                                               \
  }

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
