"""How good a trained predictor is: a table of its attributes, its calibration, and an HTML page with both."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .errors import InputError
from .evaluation.results import EAVMetricResults
from .graph.index import AnswerIndex
from .graph.queries import HEAD, TAIL, mask_of
from .io.account import counted
from .kernels.known import Known
from .models.similarity import Embeddings
from .pages import escape, html_page, printable
from .predictor import Predictor
from .trust import PRECISIONS, Example, Trust, trust_by_column

_BINS = 10
_PARTS = {"testing": "test", "validation": "validation"}
_HEADLINES = ("attribute.hits@1", "attribute.mrr", "link.hits@10", "link.mrr", "link.mr", "relation.hits@1")
_LEGEND = (
    '<p class="note"><b>Right</b> is how often the best value was right, for facts that the model has not seen. '
    "<b>Filled at 90%</b> counts the gaps that are as probable as held-out ones of which 90% were right; a dash means "
    "that too few were held out. <b>Says / is right</b> puts the mean probability of the test cells' best values "
    "beside the share that are right.</p>"
)


def headlines(results: EAVMetricResults) -> pd.DataFrame:
    """Return the main filtered metrics that were measured."""
    rows = [(name, results.data[key]) for name in _HEADLINES if (key := results.key_from_string(name)) in results.data]
    return pd.DataFrame(rows, columns=["metric", "value"])


def _chance_to_be_first(frequencies: Tensor, answers: Tensor, true: Known) -> Tensor:
    """Return how likely each answer is to beat the wrong values by frequency, if a tie is broken at random."""
    if not len(frequencies):
        return torch.zeros(len(answers))
    wrong = frequencies.expand(len(answers), -1).masked_fill(mask_of(true, len(frequencies)), -1)
    own = frequencies[answers].unsqueeze(1)
    return ((answers >= 0) & (wrong <= own).all(dim=1)) / (1 + (wrong == own).sum(dim=1))


def attribute_table(predictor: Predictor, results: EAVMetricResults, held_out: Tensor) -> pd.DataFrame:
    """Return each attribute's filtered Hits@1, beside that of ranking its values by their frequency in training.

    :param held_out: the true facts outside training, which are filtered too.
    """
    graph = predictor.graph
    schema = predictor.graph.schema
    table = results.by_attribute()
    size = f"{_PARTS[predictor.measured_on]} facts"
    if not len(table):
        return pd.DataFrame(columns=["attribute", size, "accuracy", "most frequent value"])
    tested = results.ranks[results.ranks["task"] == "attribute"]
    facts = schema.split(torch.from_numpy(tested[["head", "relation", "tail"]].to_numpy().copy()))[1]
    known = torch.cat([graph.facts, schema.split(held_out)[1]])
    index = AnswerIndex(known, TAIL, schema.places_of(known), schema.num_entities)
    frequencies = graph.facts[:, 2].bincount(minlength=schema.num_pairs).float().split(schema.domain_sizes.tolist())
    baseline = {}
    for attribute in facts[:, 1].unique().tolist():
        hits = []
        for rows in facts[facts[:, 1] == attribute].split(max(1, 2**22 // (1 + len(frequencies[attribute])))):
            hits.append(_chance_to_be_first(frequencies[attribute], schema.places_of(rows), index.known_for(rows)))
        baseline[schema.names[attribute]] = float(torch.cat(hits).float().mean())
    columns = {size: table["count"], "accuracy": table["hits@1"], "most frequent value": pd.Series(baseline)}
    return pd.DataFrame(columns).loc[table.index].rename_axis("attribute").reset_index()


def reliability(predictor: Predictor, asked: Tensor, held_out: Tensor, limit: int = 20_000) -> pd.DataFrame:
    """Ask the queries of ``(n, 3)`` facts. Bin the best answers by probability, with the share that are held out."""
    schema = predictor.graph.schema
    asked = asked[:: -(-len(asked) // limit) or 1]
    is_link = schema.attribute_of[asked[:, 1]] < 0
    frames = []
    truths = AnswerIndex(held_out, TAIL, held_out[:, TAIL], schema.num_entities)
    for task, queries, column in (
        ("attribute", asked[~is_link], TAIL),
        *(("link", asked[is_link], c) for c in (HEAD, TAIL)),
    ):
        answers = predictor.answerer.best(queries, column, 1, None, False)
        right = truths.known_for(answers.triples).contains(answers.triples[:, TAIL].contiguous())
        frames.append(pd.DataFrame({"task": task, "probability": answers.probabilities.numpy(), "true": right.numpy()}))
    frame = pd.concat(frames)
    bins = frame.groupby(["task", np.minimum(frame["probability"] * _BINS, _BINS - 1).astype(int).rename("bin")])
    return bins.agg(probability=("probability", "mean"), true=("true", "mean"), count=("true", "size")).reset_index()


def calibration_errors(bins: pd.DataFrame) -> dict[str, float]:
    """Return each task's expected calibration error."""
    return {
        str(task): float(np.average((b["probability"] - b["true"]).abs(), weights=b["count"]))
        for task, b in bins.groupby("task")
    }


def _svg(figure: Any) -> str:
    import matplotlib

    with io.StringIO() as text, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return re.sub(r"^.*?(?=<svg)", "", text.getvalue(), flags=re.DOTALL)


def _figure(columns: int = 1, height: float = 3.4, width: float = 9) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(1, columns)


def _curves(result: Any) -> str:
    scores = getattr(result.stopper, "results", [])
    figure, (left, right) = _figure(2)
    left.plot(range(1, len(result.losses) + 1), result.losses)
    left.set(xlabel="epoch", ylabel="training loss")
    right.set_visible(bool(scores))
    if scores:
        right.plot(result.stopper.frequency * np.arange(1, len(scores) + 1), scores, "o-")
        right.axvline(result.stopper.best_epoch, color="grey", linestyle=":", label="kept")
        right.set(xlabel="epoch", ylabel=f"validation {result.stopper.metric}")
        right.legend()
    return _svg(figure)


def _calibration_plot(bins: pd.DataFrame) -> str:
    figure, axes = _figure(height=4.2, width=5.5)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for task, error in calibration_errors(bins).items():
        rows = bins[bins["task"] == task]
        axes.plot(rows["probability"], rows["true"], label=f"{task}s (mean error {error:.3f})")
        axes.scatter(rows["probability"], rows["true"], s=10 + 300 * rows["count"] / rows["count"].sum())
    axes.set(xlabel="probability of the best answer", ylabel="share that are true")
    axes.legend()
    return _svg(figure)


def _map(predictor: Predictor) -> str:
    """Plot the holders of the attribute with most facts, coloured by its commonest values."""
    from sklearn.manifold import TSNE

    graph = predictor.graph
    labels = predictor.labels
    facts = graph.triples[len(graph.links) :] if len(graph.facts) else graph.links
    relation = int(facts[:, 1].mode().values)
    frame = pd.DataFrame(facts[facts[:, 1] == relation].numpy()).drop_duplicates(0)
    frame = frame.sample(min(len(frame), 600), random_state=0)
    if len(frame) < 5:
        return "<p>There are too few entities to draw.</p>"
    vectors = Embeddings(predictor.model).entities(relation, torch.tensor(frame[0].to_numpy())).numpy()
    points = TSNE(perplexity=min(30, len(frame) / 4), max_iter=500, random_state=0).fit_transform(vectors)
    figure, axes = _figure(height=5.5)
    name = labels.relations.labels[relation]
    common = frame[2].value_counts().index[:10]
    axes.scatter(*points[~frame[2].isin(common)].T, s=12, color="lightgrey")
    dots = [axes.scatter(*points[frame[2] == value].T, s=14) for value in common]
    texts = [printable(labels.name(labels.entities.labels[value], name))[:30] for value in common]
    legend = figure.legend(dots, texts, title=printable(labels.name(name))[-30:], loc="outside right upper")
    for text in (legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)
    axes.set(xticks=[], yticks=[])
    return _svg(figure)


def _html_table(frame: pd.DataFrame) -> str:
    cells = frame.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell)))
    rows = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in cells.itertuples(index=False))
    return f"<table><tr>{''.join(f'<th>{name}</th>' for name in frame.columns)}</tr>{rows}</table>"


def _percent(share: float | None) -> str:
    return "–" if share is None or np.isnan(share) else f"{share:.0%}"


def _example_item(example: Example) -> str:
    fill = f"{escape(example.head)}: <b>{escape(example.tail)}</b> ({example.probability:.2f})"
    return f"<li>{fill}. <small>{escape(example.reason)}</small></li>"


def _column_rows(name: str, trust: Trust, accuracy: float | None, usual: float | None, is_open: bool) -> str:
    """Return a column's row of figures, and under it a row with what drives it and some fills."""
    about = "about " * trust.is_estimate
    figures = {"Gaps": f"{trust.gaps:,}", "Right": _percent(accuracy), "Most frequent value": _percent(usual)}
    for precision, count in zip(PRECISIONS, trust.fillable, strict=True):
        figures[f"At {precision:.0%}"] = "–" if count is None else f"{about * bool(count)}{count:,}"
    figures["Says / is right"] = f"{_percent(trust.said)} / {_percent(trust.right)}"
    is_useless = accuracy is not None and usual is not None and bool(accuracy <= usual)
    cells = "".join(f'<td data-name="{title}">{text}</td>' for title, text in figures.items())
    warning = ' <small class="warning">no better than the most frequent value</small>' * is_useless
    drivers = ", ".join(f"{escape(driver)} {share:.0%}" for driver, share in trust.drivers)
    more = f"<small>Driven by {drivers}.</small>" if drivers else ""
    if trust.examples:
        items = "".join(map(_example_item, trust.examples))
        summary = f"<summary>{more} <small>Some fills:</small></summary>"
        more = f"<details{' open' * is_open}>{summary}<ul>{items}</ul></details>"
    first = f'<tr class="figures"><td class="words"><b>{escape(name)}</b>{warning}</td>{cells}</tr>'
    return f'{first}<tr><td class="words" colspan="{1 + len(figures)}">{more}</td></tr>'


def _trust_table(predictor: Predictor, columns: dict[str, Trust], attributes: pd.DataFrame) -> str:
    """Return the table of the columns, those with the most gaps first."""
    measured = attributes.set_index("attribute")
    ordered = sorted(columns, key=lambda name: -columns[name].gaps)
    rows = [
        _column_rows(
            predictor.labels.name(name),
            columns[name],
            measured["accuracy"].get(name),
            measured["most frequent value"].get(name),
            is_open=place == 0,
        )
        for place, name in enumerate(ordered)
    ]
    titles = [
        "Column",
        "Gaps",
        "Right",
        "Most frequent value",
        *(f"Filled at {own:.0%}" for own in PRECISIONS),
        "Says / is right",
    ]
    head = "".join(f"<th>{title}</th>" for title in titles)
    return f'<table class="columns"><thead><tr>{head}</tr></thead><tbody>{"".join(rows)}</tbody></table>'


def _verdict(columns: dict[str, Trust]) -> str:
    """Sum the columns up in one sentence."""
    gaps = sum(own.gaps for own in columns.values())
    if not gaps:
        return "There are no gaps to fill."
    if all(own.fillable[0] is None for own in columns.values() if own.gaps):
        return f"There are {counted(gaps, 'gap')}, and too few held-out cells to promise a precision."
    counts = [sum(own.fillable[place] or 0 for own in columns.values()) for place in range(len(PRECISIONS))]
    shares = ", ".join(f"{count:,} at {own:.0%}" for count, own in zip(counts, PRECISIONS, strict=True))
    about = "about " * any(own.is_estimate for own in columns.values())
    return f"Of {counted(gaps, 'gap')}, {about}so many can be filled at each precision: {shares}."


class Report:
    """What a predictor that ``fit`` has returned does on the held-out facts."""

    def __init__(self, predictor: Predictor) -> None:
        predictor = predictor.measured or predictor
        result = predictor.result
        dataset = predictor.dataset
        if result is None or dataset is None or not isinstance(result.metric_results, EAVMetricResults):
            raise InputError("A report needs a predictor that fit() has just returned, measured by the EAV evaluator.")
        self.predictor = predictor
        self.dataset = dataset
        self.held_out = torch.cat([part.mapped_triples for part in (dataset.validation, dataset.testing) if part])
        self.headlines = headlines(result.metric_results)
        self.attributes = attribute_table(predictor, result.metric_results, self.held_out)

    @property
    def remarks(self) -> list[str]:
        """What a reader of the figures must not miss."""
        part = _PARTS[self.predictor.measured_on]
        remarks = ["There are no test facts, so these figures are of the validation facts."] * (part != "test")
        weights = self.attributes[f"{part} facts"]
        if (weights * (self.attributes["accuracy"] - self.attributes["most frequent value"])).sum() <= 0 < len(weights):
            remarks.append(f"On the {part} facts, the model does no better than guessing the most frequent value.")
        return remarks

    def to_html(self) -> str:
        """Return a page that needs no other file."""
        part = _PARTS[self.predictor.measured_on]
        # The calibration was fitted on the validation facts, so they cannot show how good it is.
        tested = self.dataset.testing.mapped_triples if part == "test" else self.held_out[:0]
        bins = reliability(self.predictor, tested, self.held_out, 4000)
        account = "".join(f"<li>{escape(line)}</li>" for line in getattr(self.dataset, "account", ()))
        columns = trust_by_column(self.predictor, tested, self.held_out)
        trust = columns and _trust_table(self.predictor, columns, self.attributes) + _LEGEND
        sections = [
            ("Can I trust it?", " ".join([*self.remarks, _verdict(columns)]), trust),
            (f"On the {part} facts", "" if columns else " ".join(self.remarks), _html_table(self.headlines)),
            ("The data", "", account and f"<ul>{account}</ul>"),
            ("Learning", "", _curves(self.predictor.result)),
            (
                "Calibration",
                "On the diagonal, a probability means what it says.",
                len(bins) and _calibration_plot(bins),
            ),
            ("Map of the embeddings", "Up to 600 entities, by t-SNE.", _map(self.predictor)),
        ]
        parts = [f"<h2>{title}</h2><p>{note}</p>{body}" for title, note, body in sections if body]
        return html_page("Training report", "".join(parts))
