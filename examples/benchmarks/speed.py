"""Our speed beside stock PyKEEN's, in one run, at d = 100. Run it on a quiet machine."""

import contextlib
import copy
import math
import statistics
import time
from typing import Any

import numpy as np
import torch
from common import QUIET, Row, Rows, evaluate, load, main, timed
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import Model, model_resolver
from pykeen.pipeline import pipeline
from pykeen.predict import predict_target
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.training.presets import merged

#: Training is timed for so many epochs or so many seconds. Stock evaluation is timed on so many facts, and scaled.
EPOCHS = 8
SECONDS = 10
STOCK_FACTS = 192


class _Enough(Exception):
    pass


class Stopwatch(TrainingCallback):
    """Notes when each step and each epoch ends."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds
        self.steps: list[float] = []
        self.epochs: list[float] = []

    def post_batch(self, *_: Any, **__: Any) -> None:
        self.steps.append(time.perf_counter())
        if not self.epochs and self.steps[-1] - self.steps[0] > self.seconds and len(self.steps) > 3:
            raise _Enough

    def post_epoch(self, *_: Any, **__: Any) -> None:
        self.epochs.append(time.perf_counter())
        if len(self.epochs) > 1 and self.epochs[-1] - self.epochs[0] > self.seconds:
            raise _Enough


def epoch_seconds(
    training: CoreTriplesFactory, config: dict[str, Any], rows: int | None = None, seconds: float = SECONDS
) -> float:
    """Return the median epoch but for the first. One that is too slow is scaled up from its first steps."""
    watch = Stopwatch(seconds)
    config = dict(config)
    config.pop("dataset_kwargs", None)
    config = merged(config, {"training_kwargs": {"num_epochs": EPOCHS, "callbacks": watch}})
    token = training.clone_and_exchange_triples(training.mapped_triples[:1], create_inverse_triples=False)
    with contextlib.suppress(_Enough):
        pipeline(training=training, testing=token, random_seed=0, **config, **QUIET)
    if len(watch.epochs) > 1:
        return float(np.median(np.diff(watch.epochs)))
    if watch.epochs:
        return watch.epochs[0] - watch.steps[0]
    rows = rows or training.num_triples * (1 + training.create_inverse_triples)
    return float(np.median(np.diff(watch.steps))) * math.ceil(rows / config["training_kwargs"]["batch_size"])


def _links(factory: CoreTriplesFactory) -> CoreTriplesFactory:
    links, _ = eav.Schema.from_factory(factory).split(factory.mapped_triples)
    return factory.clone_and_exchange_triples(links)


def _stock(model: str, batch_size: int, negatives: int | None) -> dict[str, Any]:
    sizes = {"embedding_dim": 100} | ({"relation_dim": 100} if model == "TransR" else {})
    config = {"model": model, "model_kwargs": sizes, "training_kwargs": {"batch_size": batch_size}}
    if negatives is None:
        return config | {"training_loop": "LCWA", "loss": "crossentropy"}
    return config | {"negative_sampler_kwargs": {"num_negs_per_pos": negatives}}


def _preset(name: str, **training: Any) -> dict[str, Any]:
    return merged(eav.preset(name)["pipeline"], {"training_kwargs": {"warm_start_epochs": 0, **training}})


def _row(work: str, stock: float, ours: float) -> Row:
    return {"Work": work, "Stock, s": stock, "Ours, s": ours, "Ratio": stock / ours}


def training() -> Rows:
    """An epoch of each preset."""
    facts = load("FB24k", validation_share=0).training
    both = load("FB15k-237", create_inverse_triples=True).training
    for name, ours, of_stock, stock in (
        ("kgeeav-transe", facts, _links(facts), _stock("TransE", 2056, 10)),
        ("kgeeav-transr", facts, _links(facts), _stock("TransR", 2056, 10)),
        ("crosse", both, both, _stock("CrossE", 512, 50)),
    ):
        epoch_seconds(ours.clone_and_exchange_triples(ours.mapped_triples[::20]), _preset(name), seconds=0)  # Compile.
        yield _row(f"An epoch of `{name}`", epoch_seconds(of_stock, stock), epoch_seconds(ours, _preset(name)))


def all_entities() -> Rows:
    """An epoch of CrossE against all entities."""
    both = load("FB15k-237", create_inverse_triples=True).training
    queries = sum(len(both.mapped_triples[:, columns].unique(dim=0)) for columns in ([0, 1], [1, 2]))
    stock = epoch_seconds(both, _stock("CrossE", 128, None), queries)
    lcwa = _stock("FastCrossE", 512, None)
    yield _row("CrossE against all entities, LCWA loop", stock, epoch_seconds(both, lcwa, queries))
    softmax = _preset("crosse", objective="softmax", num_negatives="all")
    yield _row("CrossE against all entities, EAV loop", stock, epoch_seconds(both, softmax))


def _pairs() -> list[tuple[str, Any, Model, Model]]:
    """Return each stock model with ours for the same score. Untrained weights take as long as trained ones."""
    pairs = []
    for name, data, ours in (
        ("TransE", "FB24k", {}),
        ("TransR", "FB24k", {"link_interaction": "TransR"}),
        ("CrossE", "FB15k-237", None),
    ):
        dataset = load(data, create_inverse_triples=name == "CrossE")
        common = {"triples_factory": dataset.training, "random_seed": 0}
        stock = model_resolver.make(name, _stock(name, 1, 1)["model_kwargs"] | common)
        model = eav.FastCrossE(**common) if ours is None else eav.KGEEAV(**common, **ours)
        pairs.append((name, dataset, stock.to(QUIET["device"]), model.to(QUIET["device"])))
    return pairs


def _stock_evaluator_seconds(model: Model, dataset: Any, count: int) -> float:
    links = _links(dataset.testing).mapped_triples
    sample = links[torch.randperm(len(links), generator=torch.Generator().manual_seed(0))[:count]]
    known = [part.mapped_triples for part in dataset.factory_dict.values()]
    options = {"additional_filter_triples": known, "batch_size": 32, "use_tqdm": False}
    RankBasedEvaluator().evaluate(model, sample[:32], **options)
    fixed = timed(RankBasedEvaluator().evaluate, model, sample[:32], **options)[1]
    whole = timed(RankBasedEvaluator().evaluate, model, sample, **options)[1]
    return fixed + (whole - fixed) * (len(links) - 32) / (len(sample) - 32)


def _predict_seconds(model: Model, dataset: Any) -> float:
    queries = _links(dataset.testing).mapped_triples[:30].tolist()
    ask = {"model": model, "triples_factory": dataset.training}
    return statistics.median(timed(predict_target, head=h, relation=r, **ask)[1] for h, r, _ in queries)


def _without_work(model: Model) -> Model:
    """Return a model that hands out stored scores. The time that is left is PyKEEN's own."""
    idle = copy.copy(model)
    scores = torch.randn(32, model.num_entities, device=model.device)
    idle.predict = lambda hrt_batch, **_: scores[: len(hrt_batch)].clone()  # type: ignore[method-assign]
    return idle


def ranking() -> Rows:
    """Filtered head and tail ranks of all test links, by the EAV evaluator."""
    for name, dataset, stock, ours in _pairs():
        fast = statistics.median(timed(evaluate, ours, dataset, tasks=["link"])[1] for _ in range(3))
        yield _row(f"Ranks by {name}", _stock_evaluator_seconds(stock, dataset, STOCK_FACTS), fast)


def stock_calls() -> Rows:
    """Those ranks by the stock evaluator, and one query through ``pykeen.predict``."""
    for name, dataset, stock, ours in _pairs():
        seconds = _stock_evaluator_seconds(stock, dataset, STOCK_FACTS)
        ours_seconds, floor = (
            _stock_evaluator_seconds(m, dataset, 10 * STOCK_FACTS) for m in (ours, _without_work(ours))
        )
        yield _row(f"{name}, stock evaluator", seconds, ours_seconds) | {"Without a model, s": floor}
        *both, floor = (_predict_seconds(model, dataset) for model in (stock, ours, _without_work(ours)))
        yield _row(f"{name}, `predict_target`", *both) | {"Without a model, s": floor}


if __name__ == "__main__":
    main(training, all_entities, ranking, stock_calls)
