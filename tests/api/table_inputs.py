"""The arrays that the tables of tensor functions name. Floats stay clear of ties and kinks."""

import numpy as np

NONE_IN_PADDLE = "Paddle gives none by some input"
WRONG_IN_PADDLE = "Paddle's is not what finite differences give"

_rng = np.random.default_rng(0)
_factor = _rng.normal(size=(2, 3, 3))

INPUTS = {
    "x": _rng.normal(size=(3, 4)),
    "y": _rng.normal(size=(3, 4)),
    "v": _rng.normal(size=4),
    "w": _rng.normal(size=3),
    "number": np.array(0.7),
    "cube": _rng.normal(size=(2, 3, 4)),
    "tall": _rng.normal(size=(2, 4, 3)),
    "square": _factor + 2 * np.eye(3),
    "positive": _rng.uniform(0.3, 4, size=(3, 4)),
    "unit": _rng.uniform(0.05, 0.95, size=(3, 4)),
    "gaps": np.array([[0.3, np.nan, -1.2, 2.5], [1.5, 0.2, -0.7, 0.9], [np.nan, 0.4, np.nan, 1.1]]),
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -2.5, 1.5, 1e-30]),
    "zeros": np.array([[1.5, 0.0, 2.0, -3.0], [0.0, 0.5, 0.0, 2.0]]),
    "rising": np.array([-1.0, -0.25, 0.5, 0.5, 2.0]),
    "ints": np.array([[12, -18, 0, 7], [5, 5, -3, 64], [0, 9, 9, 1]]),
    "small": np.array([[8, 3, 0, 2], [1, 5, 6, 0], [0, 6, 3, 4]]),
    "runs": np.array([1, 1, 4, 4, 4, 0, 1, 1]),
    "rows": np.array([2, 0, 2]),
    "picks": np.array([[3, 0], [1, 1], [2, 3]]),
    "distinct": np.array([[3, 0], [1, 2], [2, 3]]),
    "points": np.array([[2, 1], [0, 3], [2, 1]]),
    "mask": _rng.random((3, 4)) < 0.5,
    "long": _rng.normal(size=(2, 70)),
}
