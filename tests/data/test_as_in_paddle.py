"""Compares with Paddle, if it is installed or `IRGRAD_PADDLE_PYTHON` names a Python that has it."""

import pickle
import subprocess

import numpy as np
import paddle_cases
import pytest
from api.paddle_table import python_with_paddle

import irgrad

pytestmark = pytest.mark.skipif(not python_with_paddle(), reason="needs Paddle")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds Paddle's weights and results."""
    folder = tmp_path_factory.mktemp("paddle")
    subprocess.run([python_with_paddle(), paddle_cases.__file__, folder], check=True)
    return folder


@pytest.mark.parametrize("name", paddle_cases.CASES)
def test_the_results_are_paddles(name, folder):
    expected = pickle.loads((folder / "results").read_bytes())[name]
    results = map(np.asarray, paddle_cases.CASES[name](irgrad, folder))
    for got, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, 2e-5, 2e-5, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
