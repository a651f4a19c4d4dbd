"""The tensor-core instructions for the simulator, with the fragment layouts of the PTX ISA.

Each thread puts its elements into whole matrices, waits for its warp, and takes its results out.
A layout gives the row and the column of element `i` of the thread with the ISA's `groupID` and
`threadID_in_group`. Halves are packed two to a register, the earlier one in the low bits.
"""

from irgrad.codegen.llvm import Function, Ref, constant, constants

# "Matrix Fragments for mma.m16n8k16 with floating point type"
HALF_A = 8, lambda g, t, i: (g if i < 2 or 4 <= i < 6 else g + 8, t * 2 + (i & 1) + 8 * (i >= 4))
HALF_B = 4, lambda g, t, i: (t * 2 + (i & 1) + 8 * (i >= 2), g)
# "Matrix Fragments for mma.m16n8k8"
TF32_A = 4, lambda g, t, i: (g if i in (0, 2) else g + 8, t if i < 2 else t + 4)
TF32_B = 2, lambda g, t, i: (t if i == 0 else t + 4, g)
SUMS = 4, lambda g, t, i: (g if i < 2 else g + 8, t * 2 + (i & 1))
# "ldmatrix": four threads share a row of each 8 by 8 matrix, or a column if it is transposed.
LOADED = {
    "load_blocks": lambda g, t, i: (g, t * 2 + i),
    "load_blocks.transposed": lambda g, t, i: (t * 2 + i, g),
}

PITCH = 16
_STORAGE = f"""
@mma_a = internal global [{16 * PITCH} x float] zeroinitializer
@mma_b = internal global [{16 * PITCH} x float] zeroinitializer
@row_starts = internal global [32 x ptr] zeroinitializer
"""
_ROUND = """
define internal i32 @round_to_tf32(float %x) {
  %bits = bitcast float %x to i32
  %away = add i32 %bits, 4096
  %rounded = and i32 %away, -8192
  %is_nan = fcmp uno float %x, %x
  %result = select i1 %is_nan, i32 2147475456, i32 %rounded
  ret i32 %result
}"""


class _Thread(Function):
    def __init__(self):
        super().__init__({})
        thread = self.convert("zext", self.pinned("call i32 @thread_index()", "i32"), "i64")
        self.lane = self.binary("and", thread, 31)

    def locate(self, layout, i):
        """This thread's row and column, from tables with an entry for each lane."""
        tables = zip(*(layout(lane >> 2, lane % 4, i) for lane in range(32)), strict=True)
        return [
            self.pinned(f"extractelement {constants(x, 'i64')}, {self.lane}", "i64") for x in tables
        ]

    def cell(self, matrix, row, column):
        return self.offset(Ref(matrix, "ptr"), "float", self.add(self.multiply(row, PITCH), column))

    def read(self, pointer, element):
        return self.pinned(f"load {element}, {pointer}", element)

    def meet(self):
        self.effect("call void @wait(i8 2)")

    def define(self, name, parameters, results):
        returns = f"{{{', '.join(result.element for result in results)}}}"
        whole = Ref("poison", returns)
        for at, result in enumerate(results):
            whole = self.pinned(f"insertvalue {whole}, {result}, {at}", returns)
        listed = ", ".join(map(str, parameters))
        return f"define internal {returns} @{name}({listed}) {self.finish(f'ret {whole}')}"


def _element(thread, kind, registers, i):
    if kind == "tf32":
        bits = thread.binary("and", registers[i], constant(-8192, "i32"))
        return thread.convert("bitcast", bits, "float")
    bits = thread.binary("lshr", registers[i // 2], constant(16 * (i % 2), "i32"))
    if kind == "bf16":
        return thread.convert("bitcast", thread.binary("shl", bits, constant(16, "i32")), "float")
    half = thread.convert("bitcast", thread.convert("trunc", bits, "i16"), "half")
    return thread.convert("fpext", half, "float")


def _mma(kind):
    thread = _Thread()
    a, b, c = (
        [Ref(f"%{name}{at}", element) for at in range(count)]
        for name, element, count in (("a", "i32", 4), ("b", "i32", 2), ("c", "float", 4))
    )
    terms, *layouts = (8, TF32_A, TF32_B) if kind == "tf32" else (16, HALF_A, HALF_B)
    for matrix, registers, (count, layout) in zip(
        ("@mma_a", "@mma_b"), (a, b), layouts, strict=True
    ):
        for i in range(count):
            place = thread.cell(matrix, *thread.locate(layout, i))
            thread.effect(f"store {_element(thread, kind, registers, i)}, {place}")
    thread.meet()
    results = []
    for i, total in enumerate(c):
        row, column = thread.locate(SUMS[1], i)
        for k in range(terms):
            cells = thread.cell("@mma_a", row, k), thread.cell("@mma_b", k, column)
            term = thread.binary("fmul", *(thread.read(cell, "float") for cell in cells))
            total = thread.binary("fadd", total, term)
        results.append(total)
    thread.meet()
    return thread.define(f"mma.{kind}", [*a, *b, *c], results)


def _load_blocks(name):
    """Threads `8m` to `8m + 7` give the rows of matrix `m`, which goes to register `m`."""
    thread, address, starts = _Thread(), Ref("%address", "ptr"), Ref("@row_starts", "ptr")
    skew = thread.binary("and", thread.convert("ptrtoint", address, "i64"), 15)
    with thread.when(thread.binary("icmp ne", skew, 0)):
        thread.effect("call void @wait(i8 -1)")  # it fails the launch
    thread.effect(f"store {address}, {thread.offset(starts, 'ptr', thread.lane)}")
    thread.meet()

    def half(matrix, i):
        row, column = thread.locate(LOADED[name], i)
        start = thread.read(thread.offset(starts, "ptr", thread.add(row, 8 * matrix)), "ptr")
        bits = thread.convert(
            "zext", thread.read(thread.offset(start, "i16", column), "i16"), "i32"
        )
        return thread.binary("shl", bits, constant(16 * i, "i32"))

    results = [thread.binary("or", half(matrix, 0), half(matrix, 1)) for matrix in range(4)]
    thread.meet()
    return thread.define(name, [address], results)


def definitions(source):
    """Those that `source` calls."""
    products = [_mma(kind) for kind in ("f16", "bf16", "tf32") if f"@mma.{kind}(" in source]
    loads = [_load_blocks(name) for name in LOADED if f"@{name}(" in source]
    return [_STORAGE, _ROUND, *products, *loads] if products else []
