import io
import json
import logging
import pathlib

import optuna
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import QUIET, all_facts, labelled, python

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.datasets.people import LINKS
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.tuning import KGEEAV_GRID


def run(*arguments, code=0, stdin=None, charset="utf-8"):
    result = CliRunner(charset).invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    logging.disable(logging.NOTSET)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    facts = pd.DataFrame(sorted(all_facts(eav.People(100))), columns=["head", "relation", "tail"])
    facts[facts["relation"].isin(LINKS)].to_csv(folder / "links.csv", index=False)
    cells = facts[~facts["relation"].isin(LINKS)].drop(facts.index[::7], errors="ignore")
    cells.pivot_table("tail", "head", "relation", aggfunc="; ".join).to_csv(folder / "people.csv")
    printed = run(
        "train", folder / "links.csv", "--table", folder / "people.csv", "--epochs", 5, "-o", folder / "model"
    )
    return folder, facts, printed


def test_train_reports_and_saves_a_model_of_all_facts(work):
    folder, _, printed = work
    assert "most frequent value" in printed.stdout
    assert "read 100 rows" not in printed.stdout
    assert "Attributes (inferred)" in printed.stderr
    assert "<svg" in (folder / "model" / "report.html").read_text("utf-8")
    dataset = eav.read_dataset(folder / "links.csv", table=folder / "people.csv", quiet=True)
    assert labelled(eav.load(folder / "model").training) == all_facts(dataset)


def test_answers_in_every_format(work, tmp_path):
    folder, facts, _ = work
    model, head = folder / "model", facts["head"][0]
    query = ["predict", model, "--head", head, "--relation", "hobby", "-k", 2]
    as_json = json.loads(run(*query, "--format", "json", "--why").stdout)
    assert list(as_json[0]) == ["head", "relation", "tail", "score", "probability", "why"]
    assert pd.read_csv(io.StringIO(run(*query, "--format", "csv").stdout))["tail"].tolist() == [
        row["tail"] for row in as_json
    ]
    assert as_json[0]["tail"] in run(*query).stdout
    assert not run("complete", model, "-o", tmp_path / "new.csv").stdout
    assert len(pd.read_csv(tmp_path / "new.csv")) == len(run("complete", model).stdout.splitlines()) - 2 > 0
    assert "instead" in run("complete", model, "--doubts", 3).stdout
    run("complete", model, "--table", folder / "people.csv", "-o", tmp_path / "filled.csv")
    assert pd.read_csv(tmp_path / "filled.csv")["predicted"].notna().any()
    assert json.loads(run("explain", model, *facts.iloc[0], "--format", "json").stdout)["fact"]["head"] == head
    run("explain", model, *facts.iloc[0], "-o", tmp_path / "why.svg")
    assert (tmp_path / "why.svg").read_text("utf-8").startswith("<svg")
    (tmp_path / "zoe.csv").write_text("Zoe,mother_tongue,Greek\n")
    assert (
        "Zoe"
        in run("predict", model, "--head", "Zoe", "--relation", "language", "--facts", tmp_path / "zoe.csv").stdout
    )


@pytest.mark.parametrize(
    "layout",
    [
        "{ada},hobby,?\n?,married_to,{ben}\n\n{ada},?,{ben}\n{ben},language,?\n",
        "{ada}\thobby\t\n\tmarried_to\t{ben}\n{ada}\t\t{ben}\n{ben}\tlanguage\n",
        "tail,head,relation\n,{ada},hobby\n{ben},,married_to\n{ben},{ada},\n,{ben},language\n",
    ],
)
def test_many_queries_get_the_answers_of_each_in_their_order(work, tmp_path, layout):
    model = work[0] / "model"
    ada, ben = work[1].query("relation == 'hobby'")["head"].unique()[:2]
    queries = [(ada, "hobby", None), (None, "married_to", ben), (ada, None, ben), (ben, "language", None)]
    predictor = eav.load(model)
    expected = pd.concat([predictor.predict(*query, k=2, why=True) for query in queries], ignore_index=True)
    text = layout.format(ada=ada, ben=ben)
    (tmp_path / "queries.txt").write_text(text)
    command = ["predict", model, "-k", 2, "--why", "--queries"]
    from_file = pd.read_csv(io.StringIO(run(*command, tmp_path / "queries.txt", "--format", "csv").stdout))
    from_pipe = pd.DataFrame(json.loads(run(*command, "-", "--format", "json", stdin=text).stdout))
    for answers in (from_file, from_pipe):
        pd.testing.assert_frame_equal(answers, expected, check_dtype=False, atol=1e-4)


def test_a_bad_query_is_named_by_its_line(work):
    command = ["predict", work[0] / "model", "--queries", "-"]
    first = f"{work[1]['head'][0]},hobby,?\n"
    assert "input, line 2: Unknown entity 'Nobody'" in run(*command, stdin=first + "Nobody,hobby,?", code=1).stderr
    for bad in ("a,b,c", "a,?,?", "a,b,?,d"):
        assert "line 3: expected a head" in run(*command, stdin=2 * first + bad, code=1).stderr
    assert "or else --queries" in run(*command, "--head", "x", code=2).stderr
    assert run(*command, "--format", "csv", "--why", stdin="").stdout == "head,relation,tail,score,probability,why\n"


def test_redirected_output_is_utf8_under_a_legacy_code_page(work, tmp_path):
    (tmp_path / "new.csv").write_text("东京,mother_tongue,Greek\n", encoding="utf-8")
    command = ["predict", work[0] / "model", "--relation", "language", "--head"]
    assert "东京".encode() in run(*command, "东京", "--facts", tmp_path / "new.csv", charset="cp1252").stdout_bytes


def test_evaluate(work, tmp_path):
    folder, facts, _ = work
    assert "hits@10" in run("evaluate", folder / "model").stdout
    unseen = facts.iloc[::7][lambda rows: rows["relation"] == "language"]
    unseen.to_csv(tmp_path / "test.csv", index=False)
    rows = json.loads(
        run("evaluate", folder / "model", tmp_path / "test.csv", "--by-attribute", "--format", "json").stdout
    )
    assert [(row["attribute"], row["count"]) for row in rows] == [("language", len(unseen))]


def test_a_users_mistake_gets_a_message_and_a_code(work, tmp_path):
    folder, model = work[0], work[0] / "model"
    (tmp_path / "mine.csv").write_text("keep")
    mistakes = {
        "There is no file": ["train", tmp_path / "absent.csv", "-o", tmp_path / "m"],
        "already holds a model": ["train", folder / "links.csv", "-o", model],
        "Unknown preset": ["train", folder / "links.csv", "--preset", "x", "-o", tmp_path / "m"],
        "Unknown device": ["train", folder / "links.csv", "--device", "fast", "-o", tmp_path / "m"],
        "Unknown entity 'Nobody'": ["predict", model, "--head", "Nobody", "--relation", "hobby"],
        "no saved model": ["complete", tmp_path],
        "exists": ["complete", model, "-o", tmp_path / "mine.csv"],
    }
    for message, arguments in mistakes.items():
        assert message in run(*arguments, code=1).stderr
    assert "exactly two" in run("predict", model, "--head", "x", code=2).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["keep"]


def test_a_pipe_gets_a_few_plain_lines(work):
    progress = work[2].stderr
    assert "Trained epoch 4" in progress
    assert "\r" not in progress
    assert len(progress.splitlines()) < 20


def test_a_table_is_filled_to_standard_output_with_an_account(work):
    folder = work[0]
    command = ["complete", folder / "model", "--table", folder / "people.csv"]
    printed = run(*command, "--relation", "profession", "--format", "csv", "-p", 0)
    before, after = pd.read_csv(folder / "people.csv"), pd.read_csv(io.StringIO(printed.stdout))
    assert [name for name in before if not before[name].equals(after[name])] == ["profession"]
    assert f"profession: filled {after['predicted'].count()} of" in printed.stderr
    assert "had a value" not in run(*command, "-p", 0).stderr
    assert "had a value" in run(*command, "-p", 0, "--append", "--format", "tsv").stderr
    assert "2 tables" in run(*command, *command[2:], code=1).stderr
    assert "needs a --table" in run(*command[:2], "--append", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("f --columns a b c", {"columns": ["a", "b", "c"], "table": None, "missing": None, "lists": None}),
        ("--columns a b c f", {"columns": ["a", "b", "c"], "triples": pathlib.Path("f")}),
        ("--columns=a b f", {"columns": ["a", "b"], "triples": pathlib.Path("f")}),
        ("f --columns 1 0 --no-header --language de", {"columns": [1, 0], "header": False, "language": "de"}),
        ("--table t --missing ? --missing - --list none", {"missing": ["?", "-"], "lists": [], "columns": None}),
        ("--table t --table u --target a --ignore b", {"table": ("t", "u"), "targets": ("a",), "ignore": ("b",)}),
    ],
)
def test_options_reach_the_reader(arguments, expected, monkeypatch, tmp_path):
    given = {}

    def read_dataset(**options):
        given.update(options)
        raise InputError("Enough.")

    monkeypatch.setattr(eav, "read_dataset", read_dataset)
    run("train", *arguments.split(), "-o", tmp_path / "model", code=1)
    assert {name: given[name] for name in expected} == expected


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")])
def test_a_lack_of_memory_is_named(error, monkeypatch):
    def load(_):
        raise error

    monkeypatch.setattr(eav, "load", load)
    assert "Error: Out of memory" in run("complete", "model", code=1).stderr


def test_an_edge_list_without_evidence_and_without_a_test_part(tmp_path):
    edges = pd.DataFrame(
        [(f"n{i}", f"n{(i + step) % 40}") for step in (1, 2, 3) for i in range(40)], columns=["x", "y"]
    )
    for name, part in {"train": edges[:100], "valid": edges[100:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "settings.json").write_text('{"use_testing_data": false}')
    data = [tmp_path / "train.csv", "--validation", tmp_path / "valid.csv", "--columns", "x", "y"]
    options = ["--settings", tmp_path / "settings.json", "--no-evidence", "--no-refit", "--epochs", 1]
    assert "On the validation facts" in run("train", *data, *options, "-o", tmp_path / "model").stdout
    assert isinstance(eav.load(tmp_path / "model").model, eav.KGEEAV)
    assert "validation figures" in run("evaluate", tmp_path / "model").stderr
    assert "read 20 triples" in run("evaluate", tmp_path / "model", *data[2:]).stderr


def test_help_imports_nothing_heavy():
    code = "import sys; from pykeen_crosse_eav.cli import main\n"
    code += "main(['train', '--help'], standalone_mode=False); print(*sys.modules)"
    assert not {"torch", "pandas", "numpy", "pykeen"} & set(python(code).split())


def test_demo():
    printed = run("demo").stdout
    assert all(words in printed for words in ("attribute.hits@1", "Some missing values", "The runner-up is"))


def test_tune_resumes_and_its_best_trial_replays(work, tmp_path):
    data = [work[0] / "links.csv", "--table", work[0] / "people.csv"]
    command = ["tune", *data, "--epochs", 2, "--trials", 2, "--metric", "link.mrr", "--storage", tmp_path / "study.db"]
    run(*command)
    best = json.loads(run(*command).stdout)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path / 'study.db'}")
    assert len(study.trials) == 4
    assert set(study.best_trial.intermediate_values) == {1, 2}
    dataset = eav.read_dataset(data[0], table=data[2], quiet=True)
    assert eav.fit(dataset, **best, use_testing_data=False, **QUIET).result.get_metric("link.mrr") == study.best_value
    (tmp_path / "best.json").write_text(json.dumps(best))
    run("train", *data, "--settings", tmp_path / "best.json", "--no-refit", "-o", tmp_path / "model")
    assert eav.load(tmp_path / "model").model.arguments["scale"] == best["model_kwargs"]["scale"]
    assert "other settings" in run(*command, "--model", "KREAR", code=1).stderr


def test_a_diverging_trial_fails_alone():
    ranges = {"optimizer": {"lr": {"type": "categorical", "choices": [1e30, 0.01]}}}
    study = eav.tune(
        eav.People(40), epochs=2, trials=5, ranges=ranges, metric="attribute.mr", evidence=False, **QUIET
    ).study
    assert {(trial.params["optimizer.lr"], trial.state.name) for trial in study.trials} == {
        (1e30, "FAIL"),
        (0.01, "COMPLETE"),
    }
    assert study.direction.name == "MINIMIZE"


def test_the_published_grid_can_be_searched():
    tuning = eav.tune(eav.People(40), preset="kgeeav-transe", epochs=1, trials=2, ranges=KGEEAV_GRID, **QUIET)
    assert set(tuning.study.best_params) == {f"{part}.{name}" for part, names in KGEEAV_GRID.items() for name in names}
    with pytest.raises(InputError, match="Unknown metric"):
        eav.tune(eav.People(40), metric="accuracy")
