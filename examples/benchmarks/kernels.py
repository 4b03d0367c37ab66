"""How near each kernel comes to the machine's limits, at FB24k's sizes. Run it on a quiet machine."""

import statistics
from collections.abc import Callable
from typing import Any

import torch
from common import Row, Rows, load, main, timed

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.kernels.adam import AdamStep, adam_
from pykeen_crosse_eav.kernels.comparison import Comparison
from pykeen_crosse_eav.kernels.elementwise import cubic_sum, dropout
from pykeen_crosse_eav.kernels.gradients import gradients_in_place
from pykeen_crosse_eav.kernels.grouped import Matrices, project
from pykeen_crosse_eav.kernels.logistic import logistic_loss
from pykeen_crosse_eav.kernels.pairwise import compare_pairwise
from pykeen_crosse_eav.kernels.ragged import compare_ragged
from pykeen_crosse_eav.kernels.ranks import count_ranks
from pykeen_crosse_eav.kernels.segments import Segments
from pykeen_crosse_eav.kernels.softmax import SharedNegatives, shared_logsumexp
from pykeen_crosse_eav.kernels.translations import compare_translations

ENTITIES = 24_000
RELATIONS = 673
DIM = 100
BATCH = 8192
ROW_BYTES = 4 * DIM


def _seconds(call: Callable[[], Any]) -> float:
    return statistics.median([timed(call)[1] for _ in range(12)][1:])


def _backward(result: torch.Tensor) -> Callable[[], None]:
    upstream = torch.randn_like(result)
    return lambda: result.backward(upstream, retain_graph=True)


def _links() -> tuple[Any, torch.Tensor]:
    graph = eav.KREAR(triples_factory=load("FB24k").training, random_seed=0).graph
    return graph, graph.links[torch.randperm(len(graph.links))[:BATCH]]


def _against(limit: str, unit: str, work: dict[str, tuple[float, Callable[[], Any]]]) -> list[Row]:
    rates = {name: amount / _seconds(call) / 1e9 for name, (amount, call) in work.items()}
    return [{"Kernel": name, unit: rate, "Share": f"{rate / rates[limit]:.0%}"} for name, rate in rates.items()]


def arithmetic() -> Rows:
    """Two operations for each pair of numbers, beside the BLAS on a large square product."""
    square = torch.randn(2048, 2048)
    queries = torch.randn(160, DIM)
    table = torch.randn(ENTITIES, DIM)
    graph, links = _links()
    work: dict[str, Any] = {"The BLAS": (2 * 2048**3, lambda: square @ square)}
    for measure in ("dot", "l2", "l1"):
        work[f"All pairs, {measure}"] = (
            2 * 160 * ENTITIES * DIM,
            lambda measure=measure: compare_pairwise(Comparison(measure), queries, table),
        )
    inputs = torch.randn(BATCH, 3, DIM, requires_grad=True)
    weights = torch.randn(987, DIM**2, requires_grad=True)
    matrices = Matrices(weights, links[:, 1:2])
    product = 2 * inputs.numel() * DIM
    work["Grouped products"] = (product, lambda: project(inputs, matrices))
    work["Their two gradients"] = (2 * product, _backward(project(inputs, matrices)))
    wide, shared = (torch.randn(rows, 256, requires_grad=True) for rows in (BATCH, 1024))
    negatives = SharedNegatives(torch.arange(1024), torch.zeros(1024), graph.link_index(2).known_for(links))
    work["Shared softmax and its gradients, d = 256"] = (
        6 * BATCH * 1024 * 256,
        lambda: shared_logsumexp(Comparison("l2"), wide, shared, torch.zeros(BATCH), negatives).sum().backward(),
    )
    with gradients_in_place([weights]):
        yield from _against("The BLAS", "Gop/s", work)


def traffic() -> Rows:
    """The bytes that a kernel must read and write, beside torch's copy of one table, which the last cache holds."""
    table, relations = (torch.randn(rows, DIM, requires_grad=True) for rows in (ENTITIES, RELATIONS))
    spare = torch.empty(ENTITIES, DIM)
    queries = torch.randn(BATCH, DIM, requires_grad=True)
    ids = torch.randint(ENTITIES, (BATCH, 51))
    triples = ids[:, :3].clone()
    variants = [ids[:, 3:6].clone(), ids[:, 6:9] % RELATIONS, ids[:, 9:13].clone()]
    triples[:, 1] %= RELATIONS
    state = torch.rand(4, ENTITIES, DIM)
    scores = torch.randn(160, ENTITIES)
    large = torch.ones(2, 2**27)
    logits = torch.randn(BATCH, 51)
    lists = Segments.from_matrix(ids)
    step = AdamStep(0.01, 0.9, 0.999, 1e-8, 1)

    def ragged() -> torch.Tensor:
        return compare_ragged(Comparison("dot"), queries, table, lists)

    def translations() -> torch.Tensor:
        return compare_translations(Comparison("l1"), table, relations, triples, variants)[0]

    work = {
        "A copy of the table": (2 * spare.nbytes, lambda: spare.copy_(table.detach())),
        "A copy of 0.5 GB": (large.nbytes, lambda: large[0].copy_(large[1])),
        "Own candidates": (ids.numel() * ROW_BYTES, ragged),
        "Their two gradients": (3 * ids.numel() * ROW_BYTES, _backward(ragged())),
        "Translations": (13 * BATCH * ROW_BYTES, translations),
        "Their gradients": ((2 * 13 + 3) * BATCH * ROW_BYTES, _backward(translations())),
        "Adam": (2 * state.nbytes, lambda: adam_(step, *state, None)),
        "Rank counts": (scores.nbytes, lambda: count_ranks(scores, scores[:, 0])),
        "Penalties": (spare.nbytes, lambda: cubic_sum(spare)),
        "Dropout": (2 * spare.nbytes, lambda: dropout(spare, 0.5, True)),
        "Logistic loss": (2 * logits.nbytes, lambda: logistic_loss(logits)),
    }
    with gradients_in_place([table, relations]):
        yield from _against("A copy of the table", "GB/s", work)


def searches() -> Rows:
    """Kernels that wait on branches and scattered reads, which no rate of the machine's bounds."""
    graph, links = _links()
    index = graph.link_index(0)
    for name, count, call in (
        ("A wrong answer", 50 * BATCH, lambda: index.draw_wrong(links, 50)),
        ("A query's known answers", BATCH, lambda: index.known_for(links)),
        ("The paths between two entities", BATCH, lambda: graph.paths.between(links[:, 0], links[:, 2])),
    ):
        yield {"Kernel": name, "ns": 1e9 * _seconds(call) / count}


if __name__ == "__main__":
    main(arithmetic, traffic, searches)
