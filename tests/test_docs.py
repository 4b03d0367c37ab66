"""The manual's code and the examples, run as a reader would."""

import contextlib
import pathlib
import re
import runpy
import shlex

import pytest
from click.testing import CliRunner
from helpers import python

from pykeen_crosse_eav.cli import main

ROOT = pathlib.Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BENCHMARKS = ROOT / "examples" / "benchmarks"
FIRST = ROOT / "docs" / "data.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {FIRST})]


def follow(page):
    names, blocks = {}, BLOCK.findall(page.read_text("utf-8"))
    for language, code in blocks:
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        for line in code.splitlines() if language == "console" else ():
            assert line.startswith("$ crosse-eav ")
            done = CliRunner().invoke(main, shlex.split(line)[2:], catch_exceptions=False)
            assert done.exit_code == 0, done.output


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder as the first page leaves it."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("desk")):
        runpy.run_path(ROOT / "examples" / "make_files.py")
        follow(FIRST)
    return folder


def test_the_first_page_fills_the_table(desk):
    given, filled = ((desk / name).read_text("utf-8-sig") for name in ("people.csv", "filled.csv"))
    assert filled.count("\n") == given.count("\n")
    assert filled.count(",,") < 0.8 * given.count(",,")  # Eye colours, which are random, stay gaps.


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_page_runs(page, desk):
    with contextlib.chdir(desk):
        follow(page)


def test_the_tuning_example(tmp_path):
    with contextlib.chdir(tmp_path):
        names = runpy.run_path(ROOT / "examples" / "tune.py")
    assert [len(names[name].study.trials) for name in ("found", "tuning")] == [2, 2]


def test_the_benchmarks_import():
    scripts = sorted(script.stem for script in BENCHMARKS.glob("*.py"))
    code = f"import {', '.join(scripts)}; print(papers.TransHLink.relation_shape)"
    assert python(code, cwd=BENCHMARKS) == "('d', 'd')"
