"""Answers by label."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from pykeen.datasets import Dataset
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from . import storage, workers
from .answers.completion import Answerer, Answers
from .answers.newcomers import adopt_weights, fold_in
from .datasets.factories import VerbatimTriplesFactory
from .declaration import ATTRIBUTES_KEY
from .errors import InputError, require, require_counts
from .evaluation.evaluator import EAVEvaluator
from .evaluation.results import EAVMetricResults
from .explain.explanation import Explanation
from .explain.search import Explainer
from .exporting import fill_table
from .graph.graph import Graph
from .graph.schema import Schema
from .io.sheets import Source, as_text
from .labels import Labels
from .models.base import QueryModel
from .models.eav import EAVModel
from .models.links import RELATION, TAIL
from .ranking.calibration import Calibration, Curve
from .ranking.scoring import Scorer

if TYPE_CHECKING:
    from pykeen.pipeline import PipelineResult

#: One label, or one for each query.
Asked = str | Sequence[str] | None
#: (head, relation, tail) labels, or a DataFrame with those columns.
Facts: TypeAlias = Iterable[Sequence[Any]] | pd.DataFrame


def _is_many(labels: Any) -> bool:
    return isinstance(labels, Iterable) and not isinstance(labels, str)


def _listed(labels: Any) -> list[Any]:
    return list(labels) if _is_many(labels) else [labels]


def _rows(facts: Facts) -> list[tuple[Any, ...]]:
    if isinstance(facts, pd.DataFrame):
        named = {"head", "relation", "tail"} <= set(facts.columns)
        facts = (facts[["head", "relation", "tail"]] if named else facts).itertuples(index=False)
    rows = [(fact,) if isinstance(fact, str) else tuple(fact) for fact in facts]
    for row in rows:
        require(
            len(row) == 3 and all(as_text(part) != "" for part in row), "A fact", row, "a head, a relation and a tail"
        )
    return rows


class Predictor:
    """A trained model with its labels and its known facts, which are those that it was trained on.

    A *probability* is the chance that a fact is true, given that its query has an answer which the model does not know.
    """

    def __init__(self, model: Model, training: CoreTriplesFactory, calibration: Calibration | None = None) -> None:
        """Wrap any PyKEEN model, with the factory that it was trained on."""
        self.model, self.training = model, training
        self.calibration = calibration or Calibration()
        has_own = isinstance(model, EAVModel)
        self.graph: Graph = model.graph if has_own else Graph(training, Schema.from_factory(training))  # type: ignore[assignment]
        self.labels = Labels(training, self.graph.schema)
        self._scorer = Scorer(model, self.graph)
        #: The ``PipelineResult``, the dataset and ``fit``'s arguments. A loaded predictor has none of them.
        self.result: PipelineResult | None = None
        self.dataset: Dataset | None = None
        self.config: dict[str, Any] | None = None
        #: The metrics on held-out facts, by their full names.
        self.metrics: dict[str, float] = {}

    @classmethod
    def from_result(cls, result: "PipelineResult", dataset: Dataset | None = None) -> "Predictor":
        """Make a predictor of a pipeline's result.

        It is calibrated on the validation part of the dataset, or else on the facts of an early stopper. With
        neither, its probabilities are a plain softmax.
        """
        predictor = cls(result.model, result.training)
        predictor.result, predictor.dataset = result, dataset
        predictor.metrics = {name: float(value) for name, value in result.metric_results.to_flat_dict().items()}
        validation = dataset.validation if dataset else getattr(result.stopper, "evaluation_triples_factory", None)
        if validation is not None and validation.num_triples:
            hidden = validation.num_triples + (dataset.testing.num_triples if dataset else 0)
            predictor.calibration = Calibration.fit(predictor._scorer, validation.mapped_triples, hidden)
        return predictor

    def _successor(self, model: Model, training: CoreTriplesFactory) -> "Predictor":
        other = Predictor(model, training, self.calibration)
        other.result, other.metrics = self.result, self.metrics
        return other

    @functools.cached_property
    def answerer(self) -> Answerer:
        """Answers by id."""
        return Answerer(self._scorer, self.calibration)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, self.graph, self.labels)

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes."""
        return list(self.graph.schema.names)

    def is_single_valued(self, relation: str) -> bool:
        """Tell whether the known facts give no entity two answers for this attribute or link."""
        return self._scorer.is_single(self.labels.relations.id_of(relation))

    def _frame(self, answers: Answers, why: bool, known: bool = False) -> pd.DataFrame:
        columns = {"score": answers.scores, "probability": answers.probabilities} | (
            {"known": answers.known} if known else {}
        )
        frame = self.labels.with_names(self.labels.frame(answers.triples, **columns))
        if why:
            frame["why"] = [self._explainer.explain(h, r, t, 1, 1).summary() for h, r, t in answers.triples.tolist()]
        return frame

    def predict(
        self,
        head: Asked = None,
        relation: Asked = None,
        tail: Asked = None,
        *,
        k: int = 10,
        candidates: Sequence[str] | None = None,
        include_known: bool = False,
        facts: Facts | None = None,
        why: bool = False,
    ) -> pd.DataFrame:
        """Return the best answers for the one part that is left out. Lists ask several queries at once.

        :param candidates: rank only these. Their probabilities stay as they are among all.
        :param include_known: list the known facts too, and add the column ``known``.
        :param facts: further facts, which may bring new entities. See :meth:`with_facts`.
        :param why: add a column with each answer's best evidence.
        """
        parts = [head, relation, tail]
        require(sum(part is None for part in parts) == 1, "The query", tuple(parts), "two of head, relation and tail")
        require_counts(k=k)
        if facts is not None:
            options: dict[str, Any] = {"k": k, "candidates": candidates, "include_known": include_known, "why": why}
            return self.with_facts(facts).predict(head, relation, tail, **options)
        column = [part is None for part in parts].index(True)
        lists = [_listed(part) for part in parts]
        sizes = {len(labels) for labels, part in zip(lists, parts, strict=True) if _is_many(part)} or {1}
        require(len(sizes) == 1, "The lengths of the lists", sorted(sizes), "equal")
        count = sizes.pop()
        lists = [labels if _is_many(part) else labels * count for labels, part in zip(lists, parts, strict=True)]
        require(
            not any(None in labels for place, labels in enumerate(lists) if place != column), "A label", None, "text"
        )
        queries = self.labels.triples(zip(*lists, strict=True))
        among = None if candidates is None else self._candidate_ids(_listed(candidates), column, queries)
        return self._frame(self.answerer.best(queries, column, k, among, include_known), why, include_known)

    def _candidate_ids(self, labels: list[Any], column: int, queries: Tensor) -> Tensor:
        if column == TAIL and len(relations := queries[:, RELATION].unique()) == 1:
            return torch.tensor([self.labels.tail_id(int(relations), label) for label in labels], dtype=torch.long)
        vocabulary = self.labels.relations if column == RELATION else self.labels.entities
        return torch.tensor([vocabulary.id_of(label) for label in labels], dtype=torch.long)

    def _relation_ids(self, relations: Asked) -> list[int]:
        if relations is not None:
            return list(dict.fromkeys(map(self.labels.relations.id_of, _listed(relations))))
        schema = self.graph.schema
        return (schema.attribute_relations if schema.num_attributes else schema.link_relations).tolist()

    def complete(
        self, min_probability: float = 0.5, *, relations: Asked = None, entities: Asked = None, why: bool = False
    ) -> pd.DataFrame:
        """Return the missing facts that are at least so probable, the likeliest first.

        An entity gets only the relations that entities like it have. Where it has an answer already, nothing says
        that it lacks another, so the probability allows for that, and is lower than in :meth:`predict`.

        :param relations: attributes or links to fill. By default all attributes, or in a graph without any, all links.
        :param entities: fill the gaps of these alone.
        """
        fits = isinstance(min_probability, int | float) and 0 <= min_probability <= 1
        require(fits, "min_probability", min_probability, "a number from 0 to 1")
        among = None if entities is None else torch.tensor([self.labels.entities.id_of(e) for e in _listed(entities)])
        return self._frame(self.answerer.complete(self._relation_ids(relations), min_probability, among), why)

    def fill_table(
        self, table: Source, output: str | os.PathLike[str] | None = None, min_probability: float = 0.5, *,
        overwrite: bool = False, **reading: Any,
    ) -> pd.DataFrame:  # fmt: skip
        """Return a table with its gaps filled, and a last column that marks what was. Its other cells stay as they are.

        :param output: also write it to this csv, tsv or xlsx file.
        :param reading: ``separator``, ``encoding`` or ``worksheet``, as for ``read_dataset``.
        """
        return fill_table(self, table, output, min_probability, overwrite, **reading)

    def doubts(self, k: int = 20, *, relations: Asked = None) -> pd.DataFrame:
        """Return the known facts that look least likely, each with the answer that the model expects ``instead``."""
        require_counts(k=k)
        known = self.graph.triples
        answers, rivals = self.answerer.doubts(
            known[torch.isin(known[:, 1], torch.tensor(self._relation_ids(relations)))], k
        )
        return self._frame(answers, False).assign(instead=pd.array(self.labels.entities.labels[rivals.numpy()], "str"))

    def explain(self, head: str, relation: str, tail: str, *, paths: int = 5, supports: int = 3) -> Explanation:
        """Return the evidence for a fact among the known ones: at most so many paths, each with so many supports."""
        require_counts(paths=paths)
        require_counts(0, supports=supports)
        return self._explainer.explain(*self.labels.triple(*_rows([(head, relation, tail)])[0]), paths, supports)

    def evaluate(self, facts: Facts, **kwargs: Any) -> EAVMetricResults:
        """Rank true facts that the model was not trained on. ``kwargs`` go to the EAV evaluator."""
        triples = self.labels.evaluation_triples(_rows(facts))
        known = self.graph.triples
        if seen := len(triples) + len(known.unique(dim=0)) - len(torch.cat([known, triples]).unique(dim=0)):
            raise InputError(
                f"The model was trained on {seen:,} of these {len(triples):,} facts, so they test nothing."
            )
        schema = {} if isinstance(self.model, EAVModel) else self.graph.schema.as_arguments()
        return EAVEvaluator(**(schema | kwargs)).evaluate(
            self.model, triples, additional_filter_triples=known, use_tqdm=False
        )

    def with_facts(self, facts: Facts) -> "Predictor":
        """Return a predictor that also knows these facts. New entities are fitted to them, and all else stays fixed.

        The relations and the values must be known ones.
        """
        if not isinstance(self.model, QueryModel):
            raise InputError(
                f"Only this plugin's models take further facts, and this is a {type(self.model).__name__}."
            )
        added, newcomers = self.labels.extended_triples(_rows(facts))
        entities, relations = {**self.labels.entities.ids, **newcomers}, self.labels.relations.ids
        schema, labels = self.graph.schema, self.labels.entities.labels
        domains = {name: labels[schema.domain(i).numpy()].tolist() for i, name in enumerate(schema.names)}
        only_values = labels[schema.only_values.numpy()].tolist()
        declaration = dataclasses.replace(self.labels.declaration, domains=domains, only_values=only_values)
        triples = torch.from_numpy(np.unique(torch.cat([self.training.mapped_triples, added]).numpy(), axis=0))
        inverses = self.training.create_inverse_triples
        training = VerbatimTriplesFactory(triples, entities, relations, inverses, {ATTRIBUTES_KEY: declaration})
        arguments = {name: value for name, value in self.model.arguments.items() if name != "attributes"}
        model = storage.remake(type(self.model), arguments, training).to(self.model.device)
        if grown := adopt_weights(model, self.model):
            fold_in(model, grown, added[(added[:, ::2] >= schema.num_entities).any(dim=1)])
        return self._successor(model, training)

    def refit(self) -> "Predictor":
        """Train again on the training, validation and test facts. The metrics and the calibration stay these."""
        from .fitting import train_again

        if self.config is None or self.dataset is None or self.result is None:
            raise InputError("Only a predictor that fit() has just returned can be refitted: it needs the dataset.")
        parts = [part.mapped_triples for part in self.dataset.factory_dict.values()]
        result = train_again(self.config, self.result, self.training.clone_and_exchange_triples(torch.cat(parts)))
        return self._successor(result.model, result.training)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that :func:`load` reads anywhere, without the source data. Of several workers, one writes."""
        if workers.rank():
            return
        calibration = {name: dataclasses.asdict(curve) for name, curve in self.calibration.items()}
        notes = {"calibration": calibration, "metrics": self.metrics}
        storage.save(storage.Stored(self.model, self.training, notes), path, overwrite)


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Predictor:
    """Read a folder that :meth:`Predictor.save` wrote."""
    model, training, notes = storage.load(path, device)
    predictor = Predictor(model, training, Calibration({n: Curve(**c) for n, c in notes["calibration"].items()}))
    predictor.metrics = notes["metrics"]
    return predictor
