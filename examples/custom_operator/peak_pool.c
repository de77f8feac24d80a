/* A package with one operator. com.example::PeakPool cuts the last axis into windows of `width` elements, and gives the
 * element of the largest magnitude in each, with its sign. A second output gives where in its window that element is.
 */
#include <math.h>
#include <string.h>

#include "lib/runtime/nopal_op.h"

/* 0 if the node has no such attribute. */
static int64_t width_of(const nopal_op_attribute* attribute) {
  for (; attribute->name != NULL; ++attribute) {
    if (strcmp(attribute->name, "width") == 0 && attribute->integers != NULL) return attribute->integers[0];
  }
  return 0;
}

/* All checks belong here: `run` is called only with what this accepts. */
static const char* shape(const nopal_op_types* types) {
  const nopal_op_type* x = &types->inputs[0];
  const nopal_op_size width = {width_of(types->attributes), 0};
  if (types->input_count != 1 || types->output_count != 2) return "PeakPool has one input and two outputs";
  if (x->element != NOPAL_F32 || x->rank < 1) return "PeakPool takes floats with at least one axis";
  if (width.value < 1 || width.value > INT32_MAX) return "PeakPool needs a positive 'width'";
  const nopal_op_size length = x->shape[x->rank - 1];
  if (!length.variable && length.value % width.value != 0) return "the last axis is no multiple of 'width'";

  nopal_op_type result = *x;
  result.shape[x->rank - 1] = types->compute(length, NOPAL_OP_DIVIDE, width);
  types->outputs[0] = result;
  result.element = NOPAL_I32;
  types->outputs[1] = result;
  return NULL;
}

static const char* run(const nopal_op_call* call) {
  const int64_t width = width_of(call->attributes);
  const float* window = call->inputs[0].data;
  float* peaks = call->outputs[0].data;
  int32_t* places = call->outputs[1].data;
  for (size_t i = 0; i < call->outputs[0].count; ++i, window += width) {
    int32_t best = 0;
    for (int32_t at = 1; at < width; ++at) {
      if (fabsf(window[at]) > fabsf(window[best])) best = at;
    }
    peaks[i] = window[best];
    places[i] = best;
  }
  return NULL;
}

static const nopal_op ops[] = {{"com.example::PeakPool", shape, run}};

const nopal_op_package peak_pool_package = {NOPAL_OP_VERSION, ops, sizeof ops / sizeof ops[0]};

NOPAL_EXPORT_OP_PACKAGE(peak_pool_package)
