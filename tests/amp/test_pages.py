"""The examples in the pages on mixed precision and recomputation."""

import pytest
from amp_programs import static_mode
from tools.test_ir_docs import blocks

import irgrad as paddle


@pytest.mark.parametrize("page", ["precision.md", "recomputation.md"])
def test_the_examples_run(page):
    with static_mode():  # which also ends the static mode that they leave on
        paddle.disable_static()
        exec("\n".join(blocks(page, "python")), names := {})  # noqa: S102
        assert names["static"].default_main_program().global_block().ops[-1].role == "update"
