/* Written by irgrad-translate for the target $target. It belongs with the object file beside it. */

#ifndef IRGRAD_MODEL_${name}_H
#define IRGRAD_MODEL_${name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef IRGRAD_TYPES_$version
#define IRGRAD_TYPES_$version

typedef enum irgrad_status {
  IRGRAD_OK,
  IRGRAD_BAD_INPUT, /* an input's data is NULL, or lies in the workspace */
  IRGRAD_BAD_SHAPE, /* the model has no code for these sizes */
  IRGRAD_BAD_INDEX, /* an index from the data is out of range */
  IRGRAD_NO_MEMORY,
  IRGRAD_BAD_CPU /* this processor lacks the target's instructions */
} irgrad_status;

/* Threads that help with a call. Any models and callers may share a pool. */
typedef struct irgrad_pool irgrad_pool;

/* All that a call writes. Start it as zeros. It serves any model, one call at a time. */
typedef struct irgrad_workspace {
  void *memory;      /* leave NULL to use malloc, or give a block of your own... */
  size_t size;       /* ...and its size in bytes */
  irgrad_pool *pool; /* leave NULL to run on the calling thread alone */
  size_t needed;     /* the bytes that the last call used, or had asked for when it failed */
  size_t owns_memory;
  char message[$message_bytes]; /* why the last call failed */
} irgrad_workspace;

#endif

/* Elements are dense, in row-major order. A ? is a size that may differ from call to call. */
typedef struct ${name}_inputs {
$inputs
} ${name}_inputs;

/* A call fills this in. The data lies in the workspace, and lasts until that is next used. */
typedef struct ${name}_outputs {
$outputs
} ${name}_outputs;

/* How much of its thread's stack a call may take. */
enum { ${name}_stack_bytes = $stack_bytes };

/* Many threads may call it at once, each with its own workspace. */
irgrad_status ${name}_run(
    irgrad_workspace *workspace, const ${name}_inputs *inputs, ${name}_outputs *outputs);

/* Frees what calls have allocated. The workspace can be used again. */
void ${name}_release(irgrad_workspace *workspace);

/* The count includes the caller. It gives NULL unless that is from 1 to $max_threads. */
irgrad_pool *${name}_pool_new(int threads);

/* Ends its threads. No call may be using it. */
void ${name}_pool_free(irgrad_pool *pool);

#ifdef __cplusplus
}
#endif

#endif
