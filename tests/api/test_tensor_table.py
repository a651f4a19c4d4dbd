"""The functions of tensors, a row for each call."""

import numpy as np
from paddle_table import Row, Table

rng = np.random.default_rng(0)
INPUTS = {"x": rng.normal(size=(3, 4)), "y": rng.normal(size=(3, 4))}
ROWS = [
    Row("paddle.exp(x) * y", "np.exp(x) * y"),
    Row("paddle.sort(x)", "np.sort(x)"),
    Row("paddle.argmax(x, 1)", "x.argmax(1)"),
    Row("filled(nn.Linear(4, 2))(x)"),
]
test_row, test_row_as_in_paddle = Table(INPUTS, ROWS).tests()
