"""PyKEEN finds the plugin by itself, and the package's names load on first use.

Each probe runs in a process of its own that has imported neither. Those processes import this file, so it imports
them only inside its functions.
"""

import contextlib
import importlib
import importlib.metadata
import json
import multiprocessing
import pathlib
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
from click.testing import CliRunner

ROOT = pathlib.Path(__file__).parents[1]
SLOW_LIBRARIES = ["optuna", "pandas", "pytest", "scipy.stats", "sklearn.metrics", "torch", "torch._dynamo"]
FIRST_IMPORTS = [
    "pykeen.pipeline",
    "pykeen.models",
    "pykeen.nn",
    "pykeen.datasets",
    "pykeen.training",
    "pykeen.triples",
    "pykeen.evaluation",
    "pykeen.sampling",
    "pykeen.hpo",
    "pykeen.predict",
    "pykeen_crosse_eav.labels",
    "pykeen_crosse_eav.models.eav",
    "pykeen_crosse_eav.datasets.people",
    "pykeen_crosse_eav.evidence.source",
    "pykeen_crosse_eav.fitting",
    "pykeen_crosse_eav.declaration",
]
TINY = {"dataset": "People", "dataset_kwargs": {"num_people": 30}}


def assert_untouched():
    assert not [name for name in sys.modules if name.startswith("pykeen")]


@pytest.fixture(scope="module")
def fresh():
    """Gives each call a new process. Where those are forked from a server, the slow libraries load just once."""
    multiprocessing.set_forkserver_preload(SLOW_LIBRARIES)
    with ProcessPoolExecutor(2, multiprocessing.get_context(), assert_untouched, max_tasks_per_child=1) as pool:
        yield pool


def resolve_after_importing(first):
    importlib.import_module(first)
    importlib.import_module("pykeen.pipeline")
    from pykeen.datasets import dataset_resolver
    from pykeen.evaluation import evaluator_resolver
    from pykeen.models import model_resolver
    from pykeen.nn.modules import interaction_resolver
    from pykeen.training import training_loop_resolver

    models = ["KGEEAV", "KREAR", "FastCrossE"]
    names = {
        model_resolver: models,
        interaction_resolver: models,
        training_loop_resolver: ["EAV"],
        evaluator_resolver: ["EAV"],
        dataset_resolver: ["FB24k", "People"],
    }
    packages = {resolver.lookup(name).__module__.split(".")[0] for resolver in names for name in names[resolver]}
    our_finders = [repr(finder) for finder in sys.meta_path if "crosse" in repr(finder)]
    return packages, our_finders


def test_any_import_order(fresh):
    found = dict(zip(FIRST_IMPORTS, fresh.map(resolve_after_importing, FIRST_IMPORTS), strict=True))
    assert found == dict.fromkeys(FIRST_IMPORTS, ({"pykeen_crosse_eav"}, []))


def resolve_around_using_a_name():
    from pykeen.models import model_resolver

    import pykeen_crosse_eav as eav

    before = "kgeeav" in model_resolver.options
    assert issubclass(eav.InputError, ValueError)
    return before, "kgeeav" in model_resolver.options


def test_using_any_name_registers_without_the_pipeline(fresh):
    assert fresh.submit(resolve_around_using_a_name).result() == (False, True)


def run_pipeline_and_hpo():
    from pykeen.hpo import hpo_pipeline
    from pykeen.pipeline import pipeline

    outcomes = [type(pipeline(model="KGEEAV", epochs=1, **TINY).model).__name__]
    for loop in ({}, {"training_loop": "EAV", "evaluator": "EAV", "metric": "attribute.hits@1"}):
        study = hpo_pipeline(model="KGEEAV", n_trials=1, epochs=1, **TINY, **loop).study
        outcomes.append(study.trials[0].state.name)
    return outcomes


def test_pipeline_and_hpo_without_importing_the_plugin(fresh):
    assert fresh.submit(run_pipeline_and_hpo).result() == ["KGEEAV", "COMPLETE", "COMPLETE"]


def run_pykeen(command, folder):
    from pykeen.cli import main

    with contextlib.chdir(folder):
        done = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_pykeens_commands(fresh, tmp_path):
    from pykeen_crosse_eav.training.presets import merged, preset

    config = preset("kgeeav-transe")
    config["pipeline"] = merged(config["pipeline"], TINY | {"training_kwargs": {"num_epochs": 1}})
    (tmp_path / "config.json").write_text(json.dumps(config))
    commands = ["experiments run config.json -d out", "ls models", "ls datasets", "train kgeeav --help"]
    _, models, datasets, options = fresh.map(run_pykeen, commands, [tmp_path] * len(commands))
    assert "attribute" in json.loads(next((tmp_path / "out").rglob("results.json")).read_text())["metrics"]
    assert "KR-EAR" in models
    assert "FB24k" in datasets
    assert "--embedding-dim" in options


def train_stock_models(with_plugin):
    entry_points = importlib.metadata.entry_points

    def others_entry_points(**selection):
        return importlib.metadata.EntryPoints(own for own in entry_points(**selection) if "crosse" not in own.value)

    if not with_plugin:
        importlib.metadata.entry_points = others_entry_points
    from pykeen.pipeline import pipeline

    results = [pipeline(model=name, dataset="Nations", epochs=1, random_seed=0) for name in ("TransE", "CrossE")]
    assert ("pykeen_crosse_eav" in sys.modules) == with_plugin
    return [(result.losses, result.get_metric("mrr")) for result in results]


def test_stock_models_give_the_same_results_with_the_plugin_as_without(fresh):
    without, together = fresh.map(train_stock_models, [False, True])
    assert without == together


def test_importing_and_listing_the_package_loads_no_torch():
    code = "import sys, pykeen_crosse_eav as eav; print('fit' in dir(eav), hasattr(eav, 'fat'), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False", "False"]


def test_a_type_checker_sees_the_real_names(tmp_path):
    api = pytest.importorskip("mypy.api")
    code = "import pykeen_crosse_eav as eav\nreveal_type(eav.fit(eav.People()))\neav.fat"
    # To read torch would take a minute, so all other libraries are left out.
    options = ["--config-file=", "--no-site-packages", "--follow-imports=silent", "--no-implicit-reexport"]
    with contextlib.chdir(ROOT):
        printed, _, _ = api.run([*options, f"--cache-dir={tmp_path}", "-c", code])
    assert 'Revealed type is "pykeen_crosse_eav.predictor.Predictor"' in printed
    assert 'Module has no attribute "fat"' in printed
    assert "Found 1 error" in printed
