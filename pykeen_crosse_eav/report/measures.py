"""The figures of a report: the main metrics, each attribute's accuracy beside a baseline, and the calibration."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..evaluation.results import EAVMetricResults
from ..graph.index import AnswerIndex
from ..graph.queries import HEAD, RELATION, TAIL, mask_of
from ..kernels.known import Known
from ..predictor import Predictor

_HEADLINES = ("attribute.hits@1", "attribute.mrr", "link.hits@10", "link.mrr", "link.mr", "relation.hits@1")
#: Probabilities fall into so many bins of equal width.
_NUM_BINS = 10
#: So many pairs of a fact and a value are compared at once, which bounds the memory.
_PAIRS_AT_ONCE = 2**22


def measured_part(predictor: Predictor) -> str:
    """Return what a reader calls the facts that a predictor was measured on: ``test`` or ``validation``."""
    return "test" if predictor.measured_on == "testing" else "validation"


def headlines(results: EAVMetricResults) -> pd.DataFrame:
    """Return the main filtered metrics that were measured."""
    keys = {name: results.key_from_string(name) for name in _HEADLINES}
    rows = [(name, results.data[key]) for name, key in keys.items() if key in results.data]
    return pd.DataFrame(rows, columns=["metric", "value"])


def _chance_to_be_first(frequencies: Tensor, answers: Tensor, true: Known) -> Tensor:
    """Return how likely each answer is to beat the wrong values by frequency, if a tie is broken at random.

    :param frequencies: ``(v,)``, of each value of a domain.
    :param answers: ``(b,)`` places in the domain, or -1.
    :param true: all true values of each query.
    """
    if not len(frequencies):
        return torch.zeros(len(answers))
    is_true = mask_of(true, len(frequencies))  # (b, v)
    of_wrong = frequencies.expand(len(answers), -1).masked_fill(is_true, -1)  # (b, v)
    of_answer = frequencies[answers].unsqueeze(1)  # (b, 1)
    is_unbeaten = (answers >= 0) & (of_wrong <= of_answer).all(dim=1)
    num_ties = (of_wrong == of_answer).sum(dim=1)
    return is_unbeaten / (1 + num_ties)


def _frequency_baseline(predictor: Predictor, tested: Tensor, held_out: Tensor) -> dict[str, float]:
    """Return each attribute's filtered Hits@1 on ``(n, 3)`` facts, if values are ranked by their frequency."""
    graph = predictor.graph
    schema = graph.schema
    _, tested_facts = schema.split(tested)
    _, held_out_facts = schema.split(held_out)
    true_facts = torch.cat([graph.facts, held_out_facts])
    index = AnswerIndex(true_facts, TAIL, schema.places_of(true_facts), schema.num_entities)
    counts = graph.facts[:, TAIL].bincount(minlength=schema.num_pairs).float()
    domains = counts.split(schema.domain_sizes.tolist())
    baseline = {}
    for attribute in tested_facts[:, RELATION].unique().tolist():
        frequencies = domains[attribute]
        facts = tested_facts[tested_facts[:, RELATION] == attribute]
        batch_size = max(1, _PAIRS_AT_ONCE // (1 + len(frequencies)))
        chances = [
            _chance_to_be_first(frequencies, schema.places_of(batch), index.known_for(batch))
            for batch in facts.split(batch_size)
        ]
        baseline[schema.names[attribute]] = float(torch.cat(chances).mean())
    return baseline


def attribute_table(predictor: Predictor, results: EAVMetricResults, held_out: Tensor) -> pd.DataFrame:
    """Return each attribute's filtered Hits@1, beside that of ranking its values by their frequency in training.

    :param held_out: the ``(n, 3)`` true facts outside training, which are filtered too.
    """
    measured = results.by_attribute()
    size = f"{measured_part(predictor)} facts"
    if not len(measured):
        return pd.DataFrame(columns=["attribute", size, "accuracy", "most frequent value"])
    ranks = results.ranks[results.ranks["task"] == "attribute"]
    tested = torch.tensor(ranks[["head", "relation", "tail"]].to_numpy())
    baseline = pd.Series(_frequency_baseline(predictor, tested, held_out))
    table = pd.DataFrame({size: measured["count"], "accuracy": measured["hits@1"], "most frequent value": baseline})
    return table.loc[measured.index].rename_axis("attribute").reset_index()


def reliability(predictor: Predictor, asked: Tensor, held_out: Tensor, limit: int = 20_000) -> pd.DataFrame:
    """Bin the best answers to some queries by their probability, with the share of each bin that is true.

    :param asked: the ``(n, 3)`` facts whose queries are asked.
    :param held_out: the ``(m, 3)`` facts that count as true.
    :param limit: at most so many of the facts are asked, evenly spaced.
    """
    schema = predictor.graph.schema
    stride = max(1, math.ceil(len(asked) / limit))
    asked = asked[::stride]
    is_link = schema.attribute_of[asked[:, RELATION]] < 0
    tasks = [("attribute", asked[~is_link], TAIL), ("link", asked[is_link], HEAD), ("link", asked[is_link], TAIL)]
    truths = AnswerIndex(held_out, TAIL, held_out[:, TAIL], schema.num_entities)
    frames = []
    for task, queries, column in tasks:
        answers = predictor.answerer.best(queries, column, 1, None, False)
        is_true = truths.known_for(answers.triples).contains(answers.triples[:, TAIL].contiguous())
        probabilities = answers.probabilities.numpy()
        frames.append(pd.DataFrame({"task": task, "probability": probabilities, "true": is_true.numpy()}))
    frame = pd.concat(frames, ignore_index=True)
    frame["bin"] = np.minimum(frame["probability"] * _NUM_BINS, _NUM_BINS - 1).astype(int)
    bins = frame.groupby(["task", "bin"])
    return bins.agg(probability=("probability", "mean"), true=("true", "mean"), count=("true", "size")).reset_index()


def calibration_errors(bins: pd.DataFrame) -> dict[str, float]:
    """Return each task's expected calibration error, from the bins of :func:`reliability`."""
    errors = {}
    for task, rows in bins.groupby("task"):
        distances = (rows["probability"] - rows["true"]).abs()
        errors[str(task)] = float(np.average(distances, weights=rows["count"]))
    return errors
