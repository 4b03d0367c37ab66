"""PyKEEN finds the plugin by itself. Each test needs an interpreter in which nothing is imported yet."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import python

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.training.presets import merged

RESOLVE = """
import importlib, sys
importlib.import_module(sys.argv[1])
from pykeen.pipeline import pipeline
from pykeen.datasets import dataset_resolver
from pykeen.evaluation import evaluator_resolver
from pykeen.models import model_resolver
from pykeen.nn.modules import interaction_resolver
from pykeen.training import training_loop_resolver
for name in ("KGEEAV", "KREAR", "FastCrossE"):
    model_resolver.lookup(name), interaction_resolver.lookup(name)
training_loop_resolver.lookup("EAV"), evaluator_resolver.lookup("EAV"), dataset_resolver.lookup("FB24k")
print(dataset_resolver.lookup("People").__module__, [f for f in sys.meta_path if "crosse" in repr(f)])
"""
FIRST_IMPORTS = [
    "pykeen.pipeline", "pykeen.models", "pykeen.nn", "pykeen.datasets", "pykeen.training", "pykeen.triples",
    "pykeen.evaluation", "pykeen.sampling", "pykeen.hpo", "pykeen.predict", "pykeen_crosse_eav.labels",
    "pykeen_crosse_eav.models.eav", "pykeen_crosse_eav.datasets.people", "pykeen_crosse_eav.fitting",
    "pykeen_crosse_eav.declaration",
]  # fmt: skip


#: Runs some code once for each further argument. The slow libraries are imported just once, and PyKEEN each time.
FORKING = """
import os, sys
import optuna, pandas, scipy.stats, sklearn.metrics, torch, torch._dynamo
code = sys.argv[1]
for argument in sys.argv[2:]:
    if not os.fork():
        sys.argv[1:] = [argument]
        exec(code)
        sys.stdout.flush()
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Each order gets a fork.")
def test_any_import_order():
    printed = python(FORKING, RESOLVE, *FIRST_IMPORTS)
    assert printed.splitlines() == ["pykeen_crosse_eav.datasets.people []"] * len(FIRST_IMPORTS)


def test_pipeline_and_hpo_without_importing_the_plugin():
    printed = python("""
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline
data = {"dataset": "People", "dataset_kwargs": {"num_people": 30}, "epochs": 1}
print(type(pipeline(model="KGEEAV", **data).model).__name__)
for loop in ({}, {"training_loop": "EAV", "evaluator": "EAV", "metric": "attribute.hits@1"}):
    print(hpo_pipeline(model="KGEEAV", n_trials=1, **data, **loop).study.trials[0].state.name)
""")
    assert printed.split() == ["KGEEAV", "COMPLETE", "COMPLETE"]


def test_pykeens_commands(tmp_path):
    config = eav.preset("kgeeav-transe")
    data = {"dataset": "People", "dataset_kwargs": {"num_people": 30}, "training_kwargs": {"num_epochs": 1}}
    config["pipeline"] = merged(config["pipeline"], data)
    (tmp_path / "config.json").write_text(json.dumps(config))

    def pykeen(arguments):
        done = subprocess.run(
            [sys.executable, "-m", "pykeen", *arguments.split()], capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    commands = ["experiments run config.json -d out", "ls models", "ls datasets", "train kgeeav --help"]
    with ThreadPoolExecutor(2) as pool:
        _, models, datasets, options = pool.map(pykeen, commands)
    assert "attribute" in json.loads(next((tmp_path / "out").rglob("results.json")).read_text())["metrics"]
    assert ("KR-EAR" in models, "FB24k" in datasets, "--embedding-dim" in options) == (True, True, True)


def test_stock_models_give_the_same_results_with_the_plugin_as_without():
    code = """
import sys
if sys.argv[1] == "without":
    import importlib.metadata as metadata
    entry_points = metadata.entry_points
    metadata.entry_points = lambda **group: metadata.EntryPoints(
        point for point in entry_points(**group) if "crosse" not in point.value
    ) if group else entry_points()
from pykeen.pipeline import pipeline
results = [pipeline(model=name, dataset="Nations", epochs=1, random_seed=0) for name in ("TransE", "CrossE")]
print("pykeen_crosse_eav" in sys.modules, [(result.losses, result.get_metric("mrr")) for result in results])
"""
    with ThreadPoolExecutor(2) as pool:
        without, together = pool.map(lambda case: python(code, case).split(" ", 1), ["without", "with"])
    assert (without[0], together[0]) == ("False", "True")
    assert without[1] == together[1]
