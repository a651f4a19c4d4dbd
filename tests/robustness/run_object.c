/* Runs the object `model` on two threads. Arrays come on stdin and leave on stdout, each as its
   shape and its bytes. The rank and the size of an element come before each input and each output. */

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static int64_t next(void) {
  int64_t word;
  if (fread(&word, sizeof word, 1, stdin) != 1) exit(2);
  return word;
}

int main(void) {
  model_inputs in;
  model_outputs out;
  irgrad_workspace work = {.pool = model_pool_new(2)};
  for (int64_t *port = (int64_t *)&in; port < (int64_t *)(&in + 1);) {
    int64_t rank = next(), size = next();
    for (int axis = 1; axis <= rank; axis++) size *= port[axis] = next();
    void *data = malloc(size + 1);
    if (fread(data, 1, size, stdin) != (size_t)size) return 2;
    port[0] = (int64_t)data, port += 1 + rank;
  }
  if (model_run(&work, &in, &out) != IRGRAD_OK) return fputs(work.message, stderr), 1;
  for (int64_t *port = (int64_t *)&out; port < (int64_t *)(&out + 1);) {
    int64_t rank = next(), size = next();
    for (int axis = 1; axis <= rank; axis++) size *= port[axis];
    fwrite(port + 1, sizeof *port, rank, stdout);
    fwrite((void *)port[0], 1, size, stdout);
    port += 1 + rank;
  }
  return 0;
}
