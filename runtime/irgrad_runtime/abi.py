"""How a compiled step is called.

    i64 step(ptr runtime, ptr buffers)

`buffers` is a table of addresses: the arena, the values of the size symbols (int64, in order of
their names), and then the inputs, parameters, constants and results. The first word of `runtime`
is a function, through which the step starts each kernel and waits for it:

    void launch(ptr runtime, ptr kernel, ptr arguments, i64 tasks)
    void kernel(ptr arguments, i64 task)

The step returns 0, or the number of the launch that failed, counted from 1. It has then written no
parameter, and the arena starts with three int64 words: the number of the failed check within that
kernel, counted from 1, the bad index, and its limit.
"""

ENTRY = "step"
ARENA, SIZES, FIRST_TENSOR = range(3)
ARENA_HEADER = 64
