"""The manual agrees with the code: its generated pages, its links, and the names that it gives."""

import re
import subprocess
import sys
import sysconfig
from functools import reduce
from pathlib import Path

import pytest
from tools.test_ir_docs import DOCS, blocks

import irgrad
from irgrad.frontend.block import Block
from irgrad.frontend.operation import Operation
from irgrad_tools import reference

PAGES = [*sorted(DOCS.glob("*.md")), DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md"]


def test_the_generated_pages_are_current():
    script = "from irgrad_tools import reference; print(ascii(reference.pages()))"
    written = {name: (DOCS / name).read_text("utf-8") for name in reference.pages()}
    # In a process of its own, since other tests register ops.
    made = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert made.strip() == ascii(written), "run `make docs`"


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[-2].read_text("utf-8")))
    assert listed == {page.name for page in DOCS.glob("*.md")}


def test_the_tour_names_real_files():
    for path in re.findall(r"`([\w/]+/[\w.]*)`", (DOCS / "architecture.md").read_text("utf-8")):
        assert any(Path(DOCS.parent, top, path).exists() for top in ("", "irgrad", "runtime")), path


def test_the_names_that_replace_those_of_fluid_exist():
    tables = (DOCS / "porting.md").read_text("utf-8").partition("## From `fluid`")[2]
    cells = [line.split(" | ")[1] for line in tables.splitlines() if line.startswith("| ")]
    names = re.findall(r"`([\w.]+)", " ".join(cells).replace("`F.", "`nn.functional."))
    names = [name.split(".") for name in names]
    roots = {"op": Operation, "block": Block}
    assert len(names) > 80
    for first, *others in names:
        reduce(getattr, others, roots.get(first) or getattr(irgrad, first))


def test_the_new_op_and_pass_work_and_pass_their_lit_test(tmp_path):
    (test := tmp_path / "test.mlir").write_text(*blocks("extending.md", "mlir"))
    ending = f"print(ir.load({str(test)!r}).apply([HoistSigns()]))"
    script = "\n".join([*blocks("extending.md", "python"), ending])
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[:2] == re.findall(r"(?m)^print.*# (.*)", script)
    filecheck = Path(sysconfig.get_path("scripts"), "filecheck")
    subprocess.run([filecheck, test], input=printed, text=True, check=True)
