"""The manual's code and the examples, run as a reader would."""

import contextlib
import pathlib
import re
import runpy
import shlex

import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from helpers import python

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.evidence import catalogue
from pykeen_crosse_eav.evidence.source import Source
from pykeen_crosse_eav.graph.queries import TAIL, batches_of

ROOT = pathlib.Path(__file__).parents[1]
DOCS = ROOT / "docs"
README = (ROOT / "README.md").read_text("utf-8")
BENCHMARKS = ROOT / "examples" / "benchmarks"
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
#: These pages start in an empty folder. The others go on from the page on data.
SELF_CONTAINED = {"fill-a-table.md", "complete-a-graph.md", "use-from-pykeen.md", "adding-a-source.md"}


def text_of(page):
    return (DOCS / page).read_text("utf-8")


WITH_CODE = {page.name for page in DOCS.glob("*.md") if BLOCK.search(text_of(page))}


def follow(page, folder):
    """Run a page's code and commands in a folder, and return the names that the code defined."""
    names = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for language, code in BLOCK.findall(text_of(page)):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            else:
                for line in code.splitlines():
                    assert line.startswith("$ crosse-eav ")
                    done = CliRunner().invoke(main, shlex.split(line)[2:], catch_exceptions=False)
                    assert done.exit_code == 0, done.output
    return names


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder as the page on data leaves it."""
    folder = tmp_path_factory.mktemp("desk")
    with contextlib.chdir(folder):
        runpy.run_path(ROOT / "examples" / "make_files.py")
    follow("data.md", folder)
    return folder


def test_the_page_on_data_fills_the_table(desk):
    given = (desk / "people.csv").read_text("utf-8")
    filled = (desk / "filled.csv").read_text("utf-8")
    assert filled.count("\n") == given.count("\n")
    assert filled.count(",,") < 0.8 * given.count(",,")  # Eye colours, which are random, stay gaps.


@pytest.mark.parametrize("page", sorted(WITH_CODE - SELF_CONTAINED - {"data.md"}))
def test_a_page_runs(page, desk):
    follow(page, desk)


def test_the_table_guide_gives_what_the_readme_shows(tmp_path):
    predictor = follow("fill-a-table.md", tmp_path)["predictor"]
    [(_, commands)] = BLOCK.findall(README)
    assert set(commands.splitlines()) <= set(text_of("fill-a-table.md").splitlines())

    columns = ["lives_in", "profession", "works_for"]
    before = pd.read_csv(tmp_path / "staff.csv", index_col="name")[columns].fillna("·")
    after = pd.read_csv(tmp_path / "staff-filled.csv", index_col="name")[columns]
    shown = [re.split(r" {2,}", line) for line in README.splitlines() if "→" in line]
    assert len(shown) == 3
    assert shown == [[name, *before.loc[name], "→", *after.loc[name]] for name, *_ in shown]

    [reason] = re.findall(r"^> .*\[(.*)\]$", README, re.MULTILINE)
    assert reason in [part.text for part in predictor.explain("Ada Libi", "lives_in", "Gabeville").parts]


def test_the_graph_guide_finds_the_facts_that_were_left_out(tmp_path):
    missing = follow("complete-a-graph.md", tmp_path)["missing"]
    people = eav.People(200)
    left_out = {tuple(fact) for part in (people.validation, people.testing) for fact in part.triples.tolist()}
    is_right = [tuple(fact) in left_out for fact in missing[["head", "relation", "tail"]].to_numpy()]
    assert len(is_right) > 20
    assert sum(is_right) > 0.7 * len(is_right)


def test_the_pykeen_guide_improves_a_stock_model(tmp_path):
    mrr = follow("use-from-pykeen.md", tmp_path)["mrr"]
    assert mrr["with evidence"] > mrr["alone"] + 0.2


@pytest.fixture(scope="module")
def own_source(tmp_path_factory):
    """The folder and the predictor of the page on adding a source."""
    folder = tmp_path_factory.mktemp("source")
    return folder, follow("adding-a-source.md", folder)["predictor"]


def test_the_pages_source_counts_common_neighbours_without_the_asked_fact(own_source):
    _, predictor = own_source
    source = predictor.model.ranker.sources["common_neighbours"]
    links = source.graph.links
    facts = source.graph.triples
    facts[:, 2] = source.graph.tail_nodes(facts[:, 1], facts[:, 2])

    def neighbours(node, among):
        return torch.cat([among[among[:, 0] == node, 2], among[among[:, 2] == node, 0]])

    for link in links[::100]:
        [queries] = batches_of(source.graph, link[None], TAIL, hides=True)
        own = neighbours(link[0], facts[(facts != link).any(dim=1)])
        counts = torch.stack([(own[:, None] == neighbours(node, facts)).sum() for node in queries.nodes])
        torch.testing.assert_close(source.survey(queries)["count"][0], counts.log1p())


def test_the_pages_source_serves_a_loaded_and_updated_model(own_source):
    _, predictor = own_source
    assert "common_neighbours.count" in predictor.model.ranker.combiners["link"].linear
    facts = [("Zoe", "married_to", "Ada Febe"), ("Zoe", "works_for", "Fobe Ltd")]
    as_guest = predictor.predict("Zoe", "lives_in", facts=facts, k=1).iloc[0]
    why = predictor.with_facts(facts).explain("Zoe", "lives_in", as_guest["tail"])
    assert sum(part.weight for part in why.parts) == pytest.approx(why.score, abs=1e-3)


def test_a_model_with_an_unregistered_source_is_refused_by_name(own_source, monkeypatch):
    folder, _ = own_source
    monkeypatch.setattr(catalogue, "_registered", {})
    with pytest.raises(eav.InputError, match=r"'common_neighbours'.*register_source"):
        eav.load(folder / "with-neighbours")


@pytest.mark.usefixtures("own_source")
def test_a_registered_source_is_used_only_where_it_is_named():
    assert "common_neighbours" not in [source.name for source in catalogue.chosen_sources(True)]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"name": "paths", "tasks": ("link",)}, "taken"),
        ({"name": "values", "tasks": ("link",)}, "taken"),
        ({"name": "my.source", "tasks": ("link",)}, "name must be"),
        ({"name": "mine", "tasks": "link"}, "tasks must be"),
        ({"name": "mine"}, "tasks must be"),
    ],
)
def test_a_source_that_could_not_work_is_refused(members, message):
    with pytest.raises(eav.InputError, match=message):
        eav.register_source(type("Mine", (Source,), members))


def test_the_reference_has_every_public_name():
    generated = re.findall(r"^::: pykeen_crosse_eav\.(\w+)$", text_of("reference.md"), re.MULTILINE)
    assert sorted(generated) == sorted(name for name in eav.__all__ if callable(getattr(eav, name)))


def test_the_page_on_the_command_line_has_every_option():
    parameters = [parameter for command in main.commands.values() for parameter in command.params]
    options = {name for parameter in parameters for name in parameter.opts + parameter.secondary_opts}
    listed = set(re.findall(r"--\w[\w-]*", text_of("command-line.md")))
    assert {name for name in options if name.startswith("--")} == listed - {"--help"}


def test_the_tuning_example(tmp_path):
    with contextlib.chdir(tmp_path):
        names = runpy.run_path(ROOT / "examples" / "tune.py")
    assert [len(names[name].study.trials) for name in ("found", "tuning")] == [2, 2]


def test_the_benchmarks_import():
    scripts = sorted(script.stem for script in BENCHMARKS.glob("*.py"))
    code = f"import {', '.join(scripts)}; print(papers.TransHLink.relation_shape)"
    assert python(code, cwd=BENCHMARKS) == "('d', 'd')"
