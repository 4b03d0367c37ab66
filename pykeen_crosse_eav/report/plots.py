"""The plots of a report, each as an SVG element."""

import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
lazy import matplotlib
lazy from matplotlib.figure import Figure
lazy from sklearn.manifold import TSNE

from ..graph.queries import RELATION
from ..models.similarity import Embeddings
from ..pages import printable
from ..predictor import Predictor
from .measures import calibration_errors

#: So many entities are mapped in about a second. Fewer than the minimum show nothing.
MAX_MAPPED = 600
_MIN_MAPPED = 5
#: scikit-learn's default for t-SNE, and half of its default number of steps.
_PERPLEXITY = 30
_TSNE_STEPS = 500
#: matplotlib has so many colours before it repeats them.
_NUM_COLOURS = 10
#: A longer name would squeeze the map.
_MAX_LEGEND_LENGTH = 30
#: The area of a bin's dot, in square points: the least, and what all answers together add.
_LEAST_DOT = 10
_ALL_DOTS = 300
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def _as_svg(figure: Figure) -> str:
    with io.StringIO() as stream, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure.savefig(stream, format="svg", metadata=_NO_METADATA)
        document = stream.getvalue()
    return document[document.index("<svg") :]


def learning_plot(result: Any) -> str:
    """Plot the training loss of a pipeline's result, and the validation metric if a stopper measured it."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(range(1, len(result.losses) + 1), result.losses)
    left.set(xlabel="epoch", ylabel="training loss")
    scores = getattr(result.stopper, "results", [])
    right.set_visible(bool(scores))
    if scores:
        epochs = result.stopper.frequency * np.arange(1, len(scores) + 1)
        right.plot(epochs, scores, "o-")
        right.axvline(result.stopper.best_epoch, color="grey", linestyle=":", label="kept")
        right.set(xlabel="epoch", ylabel=f"validation {result.stopper.metric}")
        right.legend()
    return _as_svg(figure)


def calibration_plot(bins: pd.DataFrame) -> str:
    """Plot the share of true answers against their probability, for the bins of ``reliability``."""
    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for task, error in calibration_errors(bins).items():
        rows = bins[bins["task"] == task]
        shares = rows["count"] / rows["count"].sum()
        axes.plot(rows["probability"], rows["true"], label=f"{task}s (mean error {error:.3f})")
        axes.scatter(rows["probability"], rows["true"], s=_LEAST_DOT + _ALL_DOTS * shares)
    axes.set(xlabel="probability of the best answer", ylabel="share that are true")
    axes.legend()
    return _as_svg(figure)


def _mapped_facts(predictor: Predictor) -> tuple[int, pd.DataFrame]:
    """Return the attribute with most facts, or else such a link, and one fact each for a sample of its holders."""
    graph = predictor.graph
    facts = graph.triples[len(graph.links) :] if len(graph.facts) else graph.links
    relation = int(facts[:, RELATION].mode().values)
    frame = pd.DataFrame(facts[facts[:, RELATION] == relation].numpy(), columns=["head", "relation", "tail"])
    frame = frame.drop_duplicates("head")
    return relation, frame.sample(min(len(frame), MAX_MAPPED), random_state=0)


def embedding_plot(predictor: Predictor) -> str | None:
    """Map the holders of one attribute by t-SNE, coloured by its commonest values. None means too few of them."""
    relation, facts = _mapped_facts(predictor)
    if len(facts) < _MIN_MAPPED:
        return None
    vectors = Embeddings(predictor.model).entities(relation, torch.tensor(facts["head"].to_numpy()))
    perplexity = min(_PERPLEXITY, len(facts) / 4)
    points = TSNE(perplexity=perplexity, max_iter=_TSNE_STEPS, random_state=0).fit_transform(vectors.numpy())

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set(xticks=[], yticks=[])
    commonest = facts["tail"].value_counts().index[:_NUM_COLOURS]
    x, y = points.T
    is_rare = ~facts["tail"].isin(commonest)
    axes.scatter(x[is_rare], y[is_rare], s=12, color="lightgrey")
    dots = []
    for value in commonest:
        has_it = facts["tail"] == value
        dots.append(axes.scatter(x[has_it], y[has_it], s=14))

    labels = predictor.labels
    attribute = labels.relations.labels[relation]
    title = printable(labels.name(attribute))[-_MAX_LEGEND_LENGTH:]
    names = [labels.name(labels.entities.labels[value], attribute) for value in commonest]
    entries = [printable(name)[:_MAX_LEGEND_LENGTH] for name in names]
    legend = figure.legend(dots, entries, title=title, loc="outside right upper")
    for text in (legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)
    return _as_svg(figure)
