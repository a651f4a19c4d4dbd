"""Graphs and reports. The report is tested in Chromium, if that is installed."""

import shutil
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

import pygraphviz
import pytest
from control_cases import CONTROL_CASES
from playwright.sync_api import expect, sync_playwright
from tools.test_ir_docs import blocks, run_commands

import irgrad as paddle
from irgrad import ir, static
from irgrad.engine import drawing
from irgrad.passes.simplify import Simplify
from irgrad_tools import opt
from irgrad_tools.report.differences import compare

HOSTILE = '</script><img src=x onerror="h()">\\N&lt;$x'
LAYERS = """\
func.func @f(%x: tensor<8x16xf32>, %w: tensor<16x16xf32>) -> tensor<8x16xf32> {
  %a = core.matmul %x, %w : tensor<8x16xf32>
  %b = nn.relu %a : tensor<8x16xf32>
  %c = core.matmul %b, %w : tensor<8x16xf32>
  %d = core.tanh %c : tensor<8x16xf32>
  %e = core.matmul %d, %w : tensor<8x16xf32>
  func.return %e : tensor<8x16xf32>
}"""
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


def texts(svg):
    return [node.text for node in xml.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def chain(length, name="x"):
    module = ir.Module()
    with module.function() as f:
        y = x = f.op("core.data", name=name, shape=[2], dtype="float32")
        for _ in range(length):
            y = y.sin()
        f.returns(y + x)
    return module


@pytest.mark.parametrize("case", CONTROL_CASES, ids=str)
def test_regions_are_clusters(case):
    module = case.module()
    graph = pygraphviz.AGraph(string=drawing.to_dot(module.op))
    outermost = [op.name for op in next(iter(module.op.ops)).body.block.ops if op.regions]
    assert sorted(each.graph_attr["label"] for each in graph.subgraphs()) == [
        f"<b>{name}</b>" for name in sorted(outermost)
    ]
    assert all(node.attr["id"] == node for node in graph.nodes())


@pytest.mark.parametrize("name", [HOSTILE, 'a"];b->c[x="', "\\", "é\0\n\uffff"])
def test_names_stay_text(name):
    (svg,) = drawing.to_svgs(chain(0, name[:36]).op)
    assert f"input {name[:36]}".replace("\0\n\uffff", r"\x00\n\uffff") in texts(svg)


def test_a_large_graph_comes_in_parts_that_link_back():
    parts = drawing.to_svgs(chain(250).op)
    assert len(parts) == 3
    assert sum(texts(part).count("core.sin") for part in parts) == 250
    assert 'id="node0"' in parts[0] and 'href="#node0"' in parts[2]


def test_a_program_draws_itself_or_else_gives_its_text(monkeypatch):
    paddle.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            paddle.nn.Linear(3, 2, weight_attr="w")(static.data("x", [None, 3]))
    finally:
        paddle.disable_static()
    shown = program._repr_mimebundle_(include=None, exclude=None)
    assert {"input x", "core.matmul", "reads w"} <= set(texts(shown["text/html"]))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert program._repr_mimebundle_() == {"text/plain": str(program)}


def test_a_new_number_is_no_difference_but_another_operand_is():
    before = "%0 = a\n%1 = b\n%2 = c\n%3 = d %1\n%4 = e %1"
    after = "%0 = b\n%1 = c\n%2 = d %0\n%3 = e %1"
    expected = ["-%0 = a", " %0 = b", " %1 = c", " %2 = d %0", "-%4 = e %1", "+%3 = e %1"]
    assert compare(before, after) == expected


def test_the_commands_in_the_manual(tmp_path):
    (tmp_path / "f.mlir").write_text(*blocks("tools.md", "mlir"))
    run_commands("\n".join(blocks("pictures.md", "sh")), tmp_path)
    assert "plan-memory" in (tmp_path / "report.html").read_text()
    assert len(pygraphviz.AGraph(tmp_path / "f.dot").edges()) == 2


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(source, pipeline, *options, file="f.mlir"):
        Path(file).write_text(source)
        return opt.main([file, "-p", pipeline, "--report", "r.html", *options])

    return write


def test_a_report_that_cannot_be_made_says_why(report, monkeypatch, capsys):
    assert report(LAYERS, "", "--split-input-file") == report(LAYERS, "", "-o", "r.html") == 1
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert report(LAYERS, "") == 1
    first, second, third = capsys.readouterr().err.splitlines()
    assert "one module" in first and "different files" in second
    assert third.endswith("pip install '.[pictures]'")
    assert not Path("r.html").exists()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def view(browser):
    """Opens the report, which must raise nothing and load nothing."""
    page, events = browser.new_page(), []
    for kind in ("pageerror", "console", "request"):
        page.on(kind, lambda event: events.append(event))

    def open_report():
        page.goto(Path("r.html").resolve().as_uri())
        return page

    yield open_report
    page.close()
    assert len(events) == 1, events


def test_the_page_shows_passes_kernels_and_memory(report, view):
    assert report(LAYERS, "lower{target=avx2}") == 0
    page = view()
    expect(page.locator("#summary")).to_contain_text("6 ops →")
    page.get_by_role("link", name="decompose").click()
    expect(page.locator(".minus")).to_have_text(["%b = nn.relu %a : tensor<8x16xf32>"])
    expect(page.locator(".plus").last).to_contain_text("%b = core.where")
    page.keyboard.press("k")
    expect(page.locator("#listing")).to_contain_text("This pass changed nothing.")
    page.get_by_role("button", name="unchanged lines").click()
    expect(page.locator("#listing")).to_contain_text("nn.relu")

    page.get_by_role("link", name="Memory", exact=True).click()
    expect(page.locator(".chart a")).to_have_count(2)
    expect(page.locator("dd").first).to_have_text("1 KiB")
    page.locator(".chart a").last.click()
    expect(page.locator(".chosen")).to_contain_text("dot, tanh")
    expect(page.locator("#kernel")).to_contain_text("%d = kernel.launch %b, %w")
    page.locator("#kernel0").click()
    expect(page.locator("#kernel")).to_contain_text("%b = kernel.launch %x, %w")
    page.get_by_label("Input").click()
    expect(page.locator("#drawing")).to_contain_text("nn.relu")


def test_names_stay_text_on_the_page(report, view):
    assert report(str(chain(1, HOSTILE)), "simplify", file="<img src=x>$.mlir") == 0
    page = view()
    expect(page.locator("h1")).to_have_text("<img src=x>$.mlir")
    expect(page.locator("#listing")).to_contain_text("</script><img src=x")
    page.get_by_role("link", name="Graph").click()
    expect(page.locator("#drawing")).to_contain_text(HOSTILE[:36])
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("source", "pipeline", "step", "message"),
    [
        (LAYERS, "decompose,prune{keep=9},simplify", "prune", "position 9 is out of range"),
        (LAYERS.replace("8x16", "8x7", 1), "simplify", "input", "f.mlir:2:3"),
    ],
    ids=["pass", "input"],
)
def test_the_page_opens_on_a_failure(report, view, source, pipeline, step, message):
    assert report(source, pipeline) == 1
    page = view()
    expect(page.locator(".error")).to_contain_text(message)
    expect(page.locator("tr.current")).to_have_text(f"{step}failed")
    expect(page.locator("#stages tr").last).to_contain_text("not run")
    page.get_by_role("link", name="Graph").click()
    expect(page.locator("#drawing")).not_to_be_empty()


def test_a_crash_is_reported_too(report, monkeypatch):
    monkeypatch.setattr(Simplify, "apply_to", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report(LAYERS, "simplify")
    assert "ZeroDivisionError: division by zero" in Path("r.html").read_text()
