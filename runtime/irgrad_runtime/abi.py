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

A step with control flow, sizes that depend on data or calls into Python gets a frame instead of the
sizes. After the words named `FRAME_...` it holds the kernels' arguments (the arena, the inputs'
symbols, the data symbols, and room for buffers), and then slots: an address and a capacity each.

    i1 callback(ptr context, i64 request)

is true if it fails, and the step then returns `CALLBACK_FAILED`. A request of 0 or more is the
number of a host call, whose operands are the buffers in the arguments. `FIRST_RESERVE - n` asks
that slot `n` hold `FRAME_BYTES` bytes. `POLL` asks whether to go on. A step that succeeds leaves
the addresses of the results whose sizes depend on data as the buffers in the arguments.

On a GPU the buffers are the device's, and the step only describes its launches. `kernel` is then
the number of buffers in `arguments`, and `tasks` counts blocks of threads. A `kernel` of 0 asks for
a copy of `tasks` bytes. Launches that need nothing of each other are the members of one kernel:

    void wave(i64 clock, ptr record, i64 size, ..., i64 blocks, ptr buffer, ..., i64 blocks, ...)

It stores the time at the address `clock`, unless 0. `record` is the three words of a failed check,
which is counted over all kernels. After a failure the step runs on, but writes no parameter.

Three kinds of member copy, and take `(target, source, units)`. `UPLOAD` just copies. `COMMIT` does
so unless a check has failed. `DOWNLOAD` also takes `(flags, units of each thread)`, and each of its
blocks sets its byte of `flags` to 1 once the host can read what it wrote.

A step with a frame lists its launches for a GPU in a trace, which it gets as `runtime`. After the
words named `TRACE_...` come, for each launch, the wave's number, the sizes, and for each member a
count of words, its blocks and its arguments. The callback may start them and empty the list. The
step polls once the list is longer than `TRACE_LIMIT`. `READ` asks for the `FRAME_BYTES` bytes that
the address `TRACE_VALUE` holds after those launches, in its place. The only member that copies is
`MOVE`, which takes `(target, source, bytes to copy, bytes to write)`. It writes zeros after the
copy, needs no alignment, and does nothing once a check has failed.
"""

ENTRY = "step"
ARENA, SIZES, FIRST_TENSOR = range(3)
ARENA_HEADER = 64

FRAME_CALLBACK, FRAME_CONTEXT, FRAME_BYTES, FRAME_LAUNCH, FRAME_ARGUMENTS = range(5)
POLL, READ, FIRST_RESERVE = -1, -2, -3
CALLBACK_FAILED, ASSUMPTION_FAILED = -1, -2

WAVE_ENTRY = "wave"
BLOCK_THREADS = 256
TRANSFERS = UPLOAD, COMMIT, DOWNLOAD = "upload", "commit", "download"
MOVE = "move"
COPY_UNIT = 16

TRACE_LENGTH, TRACE_VALUE, TRACE_WORDS = range(3)
TRACE_LIMIT = 2**16
