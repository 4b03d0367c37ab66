"""What the benchmarks share: the data, the clock, the tables and the command line."""

import argparse
import functools
import logging
import multiprocessing
import os
import pathlib
import resource
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from pykeen.datasets import Dataset, get_dataset
from pykeen.models import Model
from tabulate import tabulate

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.kernels import launch

Row = dict[str, Any]
Rows = Iterator[Row]
QUIET = {"use_tqdm": False, "device": os.environ.get("BENCHMARK_DEVICE", "cpu")}
_ARCHIVES = {"FB15k-237": "FB15k-237.tar.gz", "WN18RR": "WN18RR.tar.gz", "WN18": "WN18-openke.tar.gz"}
_FILES = {"triples": "train", "validation": "valid", "testing": "test"}

launch.SERIAL_SECONDS = 0  # Run a benchmark twice: the first time compiles the kernels.
logging.disable(logging.WARNING)
warnings.filterwarnings("ignore", module="pykeen|torch|optuna|sklearn")


def data_file(name: str) -> pathlib.Path:
    """Return a file of the folder that ``--data`` names."""
    return pathlib.Path(os.environ["BENCHMARK_DATA"]) / name


@functools.cache
def load(name: str, **options: Any) -> Dataset:
    """Return a dataset from the data folder, or one that needs no download."""
    if name == "FB24k":
        return eav.FB24k(data_file("FB24k.zip"), **options)
    if name == "CoDEx-S":
        return eav.read_dataset(data_file("tasks/codex-s"), quiet=True, **options)
    if name.startswith("grail-"):
        parts = {part: data_file(f"tasks/{name}/{file}.txt") for part, file in _FILES.items()}
        return eav.read_dataset(**parts, quiet=True, **options)
    if name == "netflix":
        return eav.read_dataset(table=data_file("tasks/netflix/table.csv"), quiet=True, **options)
    if name not in _ARCHIVES:
        return get_dataset(dataset=name, dataset_kwargs=options)
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(data_file(_ARCHIVES[name]), folder, filter="data")
        return eav.read_dataset(folder, quiet=True, **options)


def trained(name: str, **choice: Any) -> eav.Predictor:
    """Return the model that ``fit`` makes of a dataset. The ``--models`` folder keeps it for other benchmarks."""
    if not (folder := model_folder(name, **choice)).exists():
        apart(_train_and_save, name, choice)
    return eav.load(folder)


def model_folder(name: str, **choice: Any) -> pathlib.Path:
    """Return where :func:`trained` keeps a model."""
    return pathlib.Path(os.environ["BENCHMARK_MODELS"]) / "-".join([name, *map(str, choice.values())])


def _train_and_save(name: str, choice: dict[str, Any]) -> None:
    eav.fit(load(name), **choice, **QUIET).save(model_folder(name, **choice))


def evaluate(model: Model, dataset: Dataset, **options: Any) -> eav.EAVMetricResults:
    """Rank the test facts, filtered by every part."""
    known = [part.mapped_triples for part in dataset.factory_dict.values()]
    testing = dataset.testing.mapped_triples
    return eav.EAVEvaluator(**options).evaluate(model, testing, additional_filter_triples=known, use_tqdm=False)


def figure(results: eav.EAVMetricResults, metric: str) -> str:
    """Spell a metric as the papers do, or as a dash if it was not measured."""
    if (key := results.key_from_string(metric)) not in results.data:
        return "–"
    value = results.data[key]
    if key.metric == "mrr":
        return f"{value:.3f}".lstrip("0")
    return f"{value:.0f}" if key.metric == "mr" and value >= 20 else f"{value * (1 if key.metric == 'mr' else 100):.1f}"


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Return a call's result and its seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def peak_gigabytes() -> float:
    """Return the most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # Linux's getrusage would count the process that started this one.
    return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _table(rows: Iterable[Row]) -> str:
    cells = [{k: f"{v:,.0f}" if isinstance(v, int | float) and v >= 100 else v for k, v in row.items()} for row in rows]
    cells = [{k: f"{v:.3g}" if isinstance(v, float) else v for k, v in row.items()} for row in cells]
    return tabulate(cells, "keys", "github", disable_numparse=True)


def main(*benchmarks: Callable[[], Rows]) -> None:
    """Run the benchmarks that the command line names, and print each as a Markdown table."""
    named = {benchmark.__name__: benchmark for benchmark in benchmarks}
    listing = "\n".join(f"  {name}: {benchmark.__doc__}" for name, benchmark in named.items())
    parser = argparse.ArgumentParser(epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=named)
    parser.add_argument("--data", default="../shared/data", help="the folder with the datasets' archives")
    parser.add_argument("--models", default="build/models", help="where trained models are kept between benchmarks")
    parser.add_argument("--device", default="cpu", help="where models train and rank")
    arguments = parser.parse_args()
    os.environ["BENCHMARK_DEVICE"] = QUIET["device"] = arguments.device
    os.environ.update(BENCHMARK_DATA=arguments.data, BENCHMARK_MODELS=arguments.models)
    for name in arguments.names:
        rows = []
        for row in named[name]():
            print(row, file=sys.stderr, flush=True)  # A table can take an hour.
            rows.append(row)
        print(f"\n{name} (threads: {torch.get_num_threads()})\n\n{_table(rows)}", flush=True)
