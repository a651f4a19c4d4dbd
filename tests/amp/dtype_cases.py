"""Calls whose result dtypes under `auto_cast` are compared with Paddle's. Run, it prints those."""

import json
from contextlib import suppress

CALLS = [
    *("p.matmul(f, f)", "p.matmul(h, f)", "F.linear(f, f)", "F.conv2d(image, image)"),
    *(
        "h + h",
        "h + f",
        "h * 2",
        "f + f",
        "h + f.sum()",
        "p.concat([h, f])",
        "p.where(f > 0, h, f)",
    ),
    *("F.relu(h)", "F.relu(f)", "F.gelu(h)", "F.sigmoid(h)", "h.tanh()", "h.sqrt()", "h.max()"),
    *("h.exp()", "h.log()", "h.square()", "h.rsqrt()", "h.mean()", "h.sum()", "h.cumsum(0)"),
    *("F.softmax(h)", "F.log_softmax(h)", "F.softplus(h)", "F.cross_entropy(h, ids)"),
    *("F.layer_norm(h, [4], v, v)", "F.layer_norm(f, [4], v, v)", "F.embedding(ids, h)"),
    *("h.reshape([-1])", "h.astype('float32')", "F.dropout(h)", "p.matmul(d, d)"),
]
OPTIONS = [
    {"level": "O1"},
    {"level": "O2"},
    {"custom_white_list": ["elementwise_add", "softmax"], "custom_black_list": ["matmul_v2"]},
]


def dtypes(p, make, options, half):
    """`make` gives a tensor of a shape and a dtype."""
    names = {"p": p, "F": p.nn.functional, "ids": make([4], "int64"), "v": make([4], "float32")}
    names |= {"image": make([1, 1, 4, 4], "float32"), "h": make([4, 4], half)}
    names |= {"f": make([4, 4], "float32"), "d": make([4, 4], "float64")}
    with p.amp.auto_cast(dtype=half, **options):
        found = {}
        for call in CALLS:
            with suppress(TypeError):  # Paddle lacks some half-precision kernels on a CPU
                found[call] = str(eval(call, names).dtype)
    return {call: name.rpartition(".")[2].lower() for call, name in found.items()}


if __name__ == "__main__":
    import paddle

    paddle.enable_static()  # on a CPU, its eager mode ignores `auto_cast`

    def data(shape, dtype):
        return paddle.static.data(paddle.utils.unique_name.generate("x"), shape, dtype)

    print(json.dumps([dtypes(paddle, data, options, "bfloat16") for options in OPTIONS]))
