/* Validates the bundle that it is given, which must have one input and one output, each of two floats. It exits with 0
 * if the output is twice the input. */
#include <stdio.h>

#include "lib/runtime/nopal.h"

int main(int argc, char** argv) {
  const float x[2] = {1, -3};
  float y[2] = {0};
  const nopal_input input = {sizeof input, x, sizeof x};
  nopal_output output = {sizeof output, y, sizeof y};
  nopal_model* model = NULL;
  nopal_session* session = NULL;

  nopal_status status = nopal_model_load_file(argv[argc - 1], NULL, &model);
  if (status == NOPAL_OK) status = nopal_session_create(model, NULL, &session);
  if (status == NOPAL_OK) status = nopal_session_validate(session, NULL);
  if (status == NOPAL_OK) status = nopal_session_run(session, &input, 1, &output, 1);
  if (status != NOPAL_OK) puts(nopal_error_message());
  nopal_session_free(session);
  nopal_model_free(model);
  return y[0] == 2 && y[1] == -6 ? 0 : 1;
}
