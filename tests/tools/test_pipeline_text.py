import inspect
import re
from dataclasses import fields

import pytest

from irgrad.dialects.errors import IRError
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.engine.pipelines import PASSES, Compile, Lower
from irgrad.passes.autodiff import Autodiff
from irgrad.passes.prune import Prune
from irgrad.passes.simplify import Simplify


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("", []),
        ("builtin.module()", []),
        (" builtin.module(simplify, prune{})\n", [Simplify(), Prune()]),
        (
            "autodiff{func=f wrt=0,layer.w mode=forward},simplify",
            [Autodiff("f", (0, "layer.w"), "forward"), Simplify()],
        ),
        ('prune { func="a b,}" keep="0", 1 }', [Prune("a b,}", ("0", 1))]),
        ("prune{func=7 keep=true}", [Prune("7", ("true",))]),
        ("prune{updates},prune{updates=false}", [Prune(updates=True), Prune()]),
        ("lower{func=f sizes=3},simplify", [*Lower("f", (3,)).passes(), Simplify()]),
    ],
)
def test_reading(text, passes):
    assert parse_pipeline(text) == passes


def test_a_printed_pipeline_reads_back():
    pipeline = Compile("f", (3, 1), True, "avx2")
    assert parse_pipeline(str(pipeline)) == pipeline.passes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("simplfy", "there is no pass 'simplfy' (did you mean 'simplify'?); there are autodiff,"),
        ("prune{kept=0}", "prune has no option 'kept'; it has func, keep, updates"),
        ("simplify{hard}", "simplify has no option 'hard'; it has none"),
        ("prune{keep=0 keep=1}", "prune is given 'keep' twice"),
        ("prune{keep}", "prune needs a value for 'keep'"),
        ("prune{func=f,g}", "prune needs one value for 'func', not 'f,g'"),
        ("prune{updates=1}", "prune needs true or false for 'updates', not '1'"),
        ("autodiff{mode=back}", "autodiff needs reverse or forward for 'mode', not 'back'"),
        ("lower{sizes=2.5}", "lower needs whole numbers for 'sizes', not '2.5'"),
        ("prune{func=f,keep=0}", "with spaces between options"),
        ("simplify prune", "cannot read the pipeline at 'simplify prune'"),
        ("simplify,prune{keep=0", "cannot read the pipeline at 'prune{keep=0'"),
        ("simplify,", "cannot read the pipeline"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(IRError, match=re.escape(message)):
        parse_pipeline(text)


@pytest.mark.parametrize("step", [*PASSES.values(), Lower], ids=lambda step: step.name)
def test_each_option_has_help(step):
    documented = re.findall(r"^(\w+): ", inspect.getdoc(step), re.MULTILINE)
    assert [field.name for field in fields(step) if field.name not in documented] == []
