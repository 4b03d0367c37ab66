"""What each kernel gains a whole job, against its plain torch fallback. Run it on a quiet machine."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import speed
import torch
from common import QUIET, Rows, evaluate, load, main, timed, trained
from torch import Tensor

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.fitting import configure
from pykeen_crosse_eav.kernels import draws, plain
from pykeen_crosse_eav.kernels.additive import STEPS_PER_KNOT, Columns
from pykeen_crosse_eav.kernels.passes import filled, top
from pykeen_crosse_eav.kernels.segments import Segments
from pykeen_crosse_eav.kernels.softmax import ragged_logsumexp
from pykeen_crosse_eav.training.presets import merged

#: What takes the place of some functions, by their names.
Swaps = dict[str, Callable[..., Any]]


def _twins(module: str, *names: str) -> Swaps:
    return {f"kernels.{module}._{name}": torch.no_grad()(getattr(plain, name)) for name in names}


def _not_native(module: str) -> Swaps:
    return {f"{module}.is_native": lambda *_: False}


def _draw_in_torch(sampler: draws.UnknownSampler, *arguments: Any) -> Any:
    return sampler._draw_in_torch(*arguments)


def _mark_best_in_torch(scores: Tensor, flags: Tensor, flag: bool, count: int, chosen: Tensor) -> None:
    competing = filled(scores, flags != flag, -torch.inf)
    best = top(competing, min(count + 1, scores.shape[1]))[0]
    chosen |= competing > best[:, -1:]


def _additive_loss_in_torch(slopes: Tensor, heights: Tensor, columns: Columns, queries: Tensor) -> Tensor:
    lists = Segments.from_ranges(columns.starts[queries], columns.starts[queries + 1] - columns.starts[queries])
    positions = columns.positions[lists.items]
    firsts = torch.arange(0, heights.numel(), heights.shape[2]).view(heights.shape[:2])
    knots = (lists.spread(firsts) + positions // STEPS_PER_KNOT).flatten()
    below, above = (heights.flatten().index_select(0, knots + step).view(positions.shape) for step in (0, 1))
    listed = below.lerp(above, positions % STEPS_PER_KNOT / STEPS_PER_KNOT).sum(dim=1) * columns.is_listed[lists.items]
    linear = torch.linalg.vecdot(lists.spread(slopes), columns.linear[lists.items])
    scores = columns.offsets[lists.items] + linear + listed
    return ragged_logsumexp(scores, lists, torch.full((len(queries),), -1e30)) - scores[lists.offsets[:-1]]


#: Each kernel, the job that leans on it most, and its fallback.
CASES: list[tuple[str, str, Swaps]] = [
    ("Translations", "`kgeeav-transe`", _not_native("models.links")),
    ("Draws", "`kgeeav-transe`", {"kernels.draws.UnknownSampler.draw": _draw_in_torch}),
    ("Adam", "`kgeeav-transe`", _twins("adam", "update")),
    ("Dropout", "`crosse`", _not_native("kernels.dropout")),
    ("Own candidates", "`crosse`", _twins("ragged", "compare", "pull", "push")),
    ("Grouped products", "`kgeeav-transr`", _twins("grouped", "multiply", "matrix_gradient")),
    ("Shared softmax", "the defaults", _not_native("kernels.softmax")),
    ("All pairs", "ranks", _twins("pairwise", "score")),
    ("Rank counts", "ranks", _not_native("kernels.ranks")),
    ("Shortlist", "final ranks", {"ranking.shortlist.mark_best": _mark_best_in_torch}),
    ("The combiner's loss", "a fit", {"ranking.learning.additive_loss": _additive_loss_in_torch}),
]


def _seconds(job: str) -> float:
    if job == "a fit":
        return timed(eav.fit, load("CoDEx-S"), epochs=3, **QUIET)[1]
    if job == "final ranks":
        model = trained("FB15k-237").model
        queries = load("FB15k-237").testing.mapped_triples[:2000]
        return min(timed(model.predict, queries, "tail")[1] for _ in range(2))
    dataset = load("FB15k-237", create_inverse_triples=True) if job == "`crosse`" else load("FB24k")
    training = dataset.training
    if job == "ranks":
        model = eav.KGEEAV(triples_factory=training)
        return min(timed(evaluate, model, dataset, tasks=["link"])[1] for _ in range(2))
    if job == "the defaults":
        config = configure(training, None, None, None, {"stopper": None, "model_kwargs": {"aids": False}}, True)
        training = training.clone_and_exchange_triples(training.mapped_triples, create_inverse_triples=True)
    else:
        config = merged(eav.preset(job.strip("`"))["pipeline"], {"training_kwargs": {"warm_start_epochs": 0}})
    return speed.epoch_seconds(training, config, seconds=4)


@contextlib.contextmanager
def _swapped(swaps: Swaps) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for name, replacement in swaps.items():
            importlib.import_module("pykeen_crosse_eav." + ".".join(name.split(".")[:2]))
            patches.enter_context(mock.patch(f"pykeen_crosse_eav.{name}", replacement))
        yield


def worth() -> Rows:
    """A whole job, with each kernel and without."""
    for name, job, swaps in CASES:
        ours = _seconds(job)
        with _swapped(swaps):
            without = _seconds(job)
        yield {"Kernel": name, "Job": job, "With, s": ours, "Without, s": without, "Ratio": without / ours}


if __name__ == "__main__":
    main(worth)
