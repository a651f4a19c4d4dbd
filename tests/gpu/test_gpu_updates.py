"""Updates of some rows of a table, which a GPU also does in place."""

import pytest
from api.conftest import fresh_programs, parameter  # noqa: F401 (fixtures)
from api.test_sparse_updates import BATCHES, train

from irgrad import static


@pytest.mark.parametrize("case", ["sgd", "lazy adam"])
def test_sparse_update(cuda, parameter, case):  # noqa: F811
    train(static.Executor("gpu"), parameter, case, BATCHES[:2])
