/* Uses the models of test_c_programs.py, in C or C++. It writes their results to stdout. */

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dense.h"
#include "walk.h"

enum { ROWS = 40, WIDTH = 64, COLUMNS = 256, CALLERS = 4, TRIPS = 300 };

static float rows[ROWS * WIDTH], expected[ROWS * COLUMNS];
static const int64_t picks[] = {5, 0, 9};
static irgrad_pool *pool;

static irgrad_workspace fresh(void) {
  irgrad_workspace work;
  memset(&work, 0, sizeof work);
  return work;
}

static void *call_both(void *caller) {
  irgrad_workspace work = fresh();
  work.pool = (size_t)caller % 2 ? pool : NULL;
  for (int64_t round = 0; round < 5; round++) {
    dense_inputs in = {rows, {ROWS, WIDTH}};
    dense_outputs out;
    assert(dense_run(&work, &in, &out) == IRGRAD_OK);
    assert(memcmp(out.output_0_data, expected, sizeof expected) == 0);

    int64_t trips = 50 * round;
    walk_inputs start = {&trips, rows, {10}, picks, {3}};
    walk_outputs path;
    assert(walk_run(&work, &start, &path) == IRGRAD_OK && path.output_1_shape[0] == trips);
  }
  dense_release(&work);
  return NULL;
}

static void check_threads(void) {
  assert(!dense_pool_new(0) && !dense_pool_new(-1) && !dense_pool_new(1025));
  dense_pool_free(dense_pool_new(2));
  pool = walk_pool_new(3);
  pthread_t callers[CALLERS];
  for (size_t at = 0; at < CALLERS; at++) pthread_create(&callers[at], NULL, call_both, (void *)at);
  for (size_t at = 0; at < CALLERS; at++) pthread_join(callers[at], NULL);
  dense_pool_free(pool);
}

static void check_own_memory(void) {
  char little[100];
  irgrad_workspace work = fresh();
  work.memory = little, work.size = sizeof little;
  dense_inputs in = {rows, {ROWS, WIDTH}};
  dense_outputs out;
  assert(dense_run(&work, &in, &out) == IRGRAD_NO_MEMORY && out.output_0_data == NULL);

  char *block = (char *)malloc(work.needed + 1);
  work.memory = block + 1, work.size = work.needed;
  assert(dense_run(&work, &in, &out) == IRGRAD_OK && work.message[0] == 0);
  assert(memcmp(out.output_0_data, expected, sizeof expected) == 0);

  int64_t trips = 1000000;
  walk_inputs start = {&trips, rows, {10}, picks, {3}};
  walk_outputs path;
  assert(walk_run(&work, &start, &path) == IRGRAD_NO_MEMORY && work.needed > work.size);
  dense_release(&work);
  assert(work.memory == block + 1);
  free(block);
}

static void check_bad_inputs(irgrad_workspace *work) {
  dense_outputs out;
  dense_inputs wide = {rows, {1, WIDTH + 1}}, negative = {rows, {-1, WIDTH}};
  dense_inputs huge = {rows, {INT64_C(1) << 60, WIDTH}}, absent = {NULL, {1, WIDTH}};
  assert(dense_run(work, &wide, &out) == IRGRAD_BAD_SHAPE && strstr(work->message, "[1, 65]"));
  assert(dense_run(work, &negative, &out) == IRGRAD_BAD_SHAPE);
  assert(dense_run(work, &huge, &out) == IRGRAD_BAD_SHAPE);
  assert(dense_run(work, &absent, &out) == IRGRAD_BAD_INPUT);

  dense_inputs empty = {NULL, {0, WIDTH}}, one = {rows, {1, WIDTH}};
  assert(dense_run(work, &empty, &out) == IRGRAD_OK && out.output_0_shape[0] == 0);
  assert(dense_run(work, &one, &out) == IRGRAD_OK);
  one.x_data = out.output_0_data;
  assert(dense_run(work, &one, &out) == IRGRAD_BAD_INPUT);

  int64_t trips = 2;
  walk_inputs start = {&trips, rows, {9}, picks, {3}};
  walk_outputs path;
  assert(walk_run(work, &start, &path) == IRGRAD_BAD_INDEX && strstr(work->message, "index 9 "));
}

int main(void) {
  for (int at = 0; at < ROWS * WIDTH; at++) rows[at] = (float)(at % 37) / 37;
  irgrad_workspace work = fresh();
  dense_inputs in = {rows, {ROWS, WIDTH}};
  dense_outputs out;
  irgrad_status status = dense_run(&work, &in, &out);
  if (status != IRGRAD_OK) {
    fputs(work.message, stderr);
    return status;
  }
  memcpy(expected, out.output_0_data, sizeof expected);
  fwrite(expected, sizeof expected, 1, stdout);

  int64_t trips = TRIPS;
  walk_inputs start = {&trips, rows, {10}, picks, {3}};
  walk_outputs path;
  assert(walk_run(&work, &start, &path) == IRGRAD_OK);
  fwrite(path.output_1_data, sizeof(float), path.output_1_shape[0] * path.output_1_shape[1], stdout);

  check_threads();
  check_own_memory();
  check_bad_inputs(&work);
  walk_release(&work);
}
