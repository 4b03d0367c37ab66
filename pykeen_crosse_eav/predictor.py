"""Answers by label."""

import dataclasses
import functools
import itertools
import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from pykeen.datasets import Dataset
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
lazy from pykeen.pipeline import PipelineResult

from . import storage, workers
from .answers.applicability import Applicability
from .answers.bars import Bars
from .answers.completion import Answerer, Answers
from .answers.decisions import Decisions
from .answers.doubts.doubter import Doubter
from .answers.rows import RowAnswerer
from .answers.tally import Tally, account_of
from .datasets.factories import aligned
from .errors import InputError, require, require_counts, unknown_name
from .evaluation.evaluator import EAVEvaluator
from .evaluation.final import measured_again
from .evaluation.results import EAVMetricResults
from .evidence.catalogue import chosen_sources
from .evidence.source import Knowledge
from .explain.explainer import ASKED, Explainer
from .explain.explanation import Explanation
from .explain.reasoner import Reasoner
from .filling import Filling, Request, find_fills
from .graph.graph import Graph
from .graph.queries import RELATION, TAIL
from .io.account import Account
from .io.linked.connection import Database
from .io.review_sheet import check_sheet, read_review
from .io.sheets import Source, as_text
from .io.writing import check_output, give_back
from .labels import Labels
from .models.base import QueryModel
from .pages import printable
from .ranking.assembly import Fold, are_among, assemble, graph_of, unseen
from .ranking.calibration import Calibration
from .ranking.model import RankedModel, embedding_of
from .ranking.ranker import Ranker
from .ranking.scoring import Scorer, single_valued
from .reviewing import MAX_DOUBTS, Reviewer
from .training import runs
from .training.presets import epochs_for
from .updating.changes import Change, revise
from .updating.models import updated_model, with_evidence_of
from .updating.reviews import review_of
from .updating.tables import change_of_table

#: One label, or one for each query.
Asked = str | Sequence[str] | None
#: (head, relation, tail) labels, or a DataFrame with those columns.
type Facts = Iterable[Sequence[Any]] | pd.DataFrame
#: The arguments that say how a table to fill is read. All else is read as in training.
_READING = ("separator", "encoding", "worksheet", "header", "name")
#: An explanation has so many paths, each with so many supports, unless others are asked for.
_PATHS = 5
_SUPPORTS = 3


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


def _require_reading_options(options: Iterable[str], known: Sequence[str] = _READING) -> None:
    if unknown := set(options).difference(known):
        raise unknown_name("argument", min(unknown), known)


def _accounted(frame: pd.DataFrame, account: Account, tallies: dict[str, Tally], quiet: bool) -> pd.DataFrame:
    """Keep the account and the counts with a frame, as plain data that Parquet can hold, and print the account."""
    counts = {name: tally.as_data() for name, tally in tallies.items()}
    frame.attrs = frame.attrs | {"account": str(account), "blanks": counts}
    if not quiet:
        print(printable(str(account)), file=sys.stderr)
    return frame


class Predictor:
    """A trained model with its labels and its known facts, which are those that it was trained on.

    A *probability* is the chance that a fact is true, given that its query has an answer which the model does not know.
    """

    def __init__(self, model: Model, training: CoreTriplesFactory, calibration: Calibration | None = None) -> None:
        """Wrap any PyKEEN model, with the factory that it was trained on."""
        self.model = model
        self.training = training
        self.graph: Graph = graph_of(model, training)
        self.labels = Labels(training, self.graph.schema)
        self.calibration = Calibration() if calibration is None else calibration
        if self.calibration.single is None:
            self.calibration = Calibration(self.calibration, single_valued(self.graph))
        self._scorer = Scorer(model, self.graph, self.calibration.single or [])
        #: The ``PipelineResult`` and the dataset. A loaded predictor has neither.
        self.result: PipelineResult | None = None
        self.dataset: Dataset | None = None
        #: The metrics on held-out facts, by their full names, and whether those are "testing" or "validation" facts.
        self.metrics: dict[str, float] = {}
        self.measured_on = "testing"
        #: The ``(n, 3)`` true facts that the model was not trained on, if they are known.
        self.held_out: Tensor | None = None
        #: What ``fit`` needs to train the model again: the arguments of ``pipeline``, and the sources' ``epochs``.
        self.recipe: dict[str, Any] | None = None
        #: The predictor that the metrics are of, if that is another.
        self.measured: Predictor | None = None
        #: What reviews have decided.
        self.decisions = Decisions()

    @classmethod
    def from_result(
        cls, result: PipelineResult, dataset: Dataset | None = None, evidence: bool | Sequence[str] = True
    ) -> Predictor:
        """Give the trained model of any pipeline's result the evidence, and calibrate it.

        The evidence is weighed on the validation part of the dataset, or else on the facts of an early stopper. With
        neither, the predictor has the embedding alone, and its probabilities are a plain softmax.

        :param dataset: the one that the model was trained on. The result is measured anew on its test part.
        :param evidence: False for the embedding alone, or the names of the sources to use.
        """
        dataset = None if dataset is None else aligned(dataset, result.training)
        validation = dataset.validation if dataset else getattr(result.stopper, "evaluation_triples_factory", None)
        if chosen_sources(evidence) and (validation is None or not validation.num_triples):
            warnings.warn(
                "There are no validation facts to weigh the evidence on, so this predictor has the embedding alone. "
                "Pass a dataset with a validation part, or use eav.fit, which holds facts out.",
                stacklevel=2,
            )
            evidence = False
        is_measured = not chosen_sources(evidence) and not isinstance(result.model, RankedModel)
        config = None if is_measured else {"evaluator": EAVEvaluator, "use_tqdm": False}
        testing = dataset.testing if dataset else None
        epochs = epochs_for(result.training.num_triples)
        predictor = cls.assembled(result, (validation, testing), evidence, epochs, config)
        predictor.dataset = dataset
        return predictor

    @classmethod
    def assembled(
        cls,
        result: PipelineResult,
        parts: tuple[CoreTriplesFactory | None, CoreTriplesFactory | None],
        evidence: bool | Sequence[str],
        epochs: int,
        config: Mapping[str, Any] | None,
        further: Sequence[Fold] = (),
    ) -> Predictor:
        """Do the work of :meth:`from_result` and of ``fit``, with the validation and the test part.

        :param epochs: how thoroughly the sources train.
        :param config: the arguments of ``pipeline`` that say how to measure. None keeps the result's metrics.
        :param further: other embeddings, whose held-out facts add to a small validation part.
        """
        embedding = embedding_of(result.model)
        known = result.training.mapped_triples
        validation, testing = (known[:0] if part is None else part.mapped_triples for part in parts)
        knowledge = Knowledge(graph_of(result.model, result.training), embedding)
        fresh = unseen(validation, known)
        folds = [Fold(knowledge, fresh, len(fresh) + len(testing)), *further]
        assembly = assemble(folds, chosen_sources(evidence), epochs, result.random_seed or 0)
        predictor = cls(assembly.model, result.training, assembly.calibration)
        predictor.held_out = unseen(torch.cat([validation, testing]), known)
        if config is not None and len(predictor.held_out):
            config = predictor._with_schema(config)
            if len(testing) and config.get("use_testing_data", True):
                others = [validation] if config.get("filter_validation_when_testing", True) else []
                result = measured_again(result, assembly.model, testing, [known, *others], config)
            else:
                result = measured_again(result, assembly.cross_fitted, validation, [known], config)
                predictor.measured_on = "validation"
        predictor.result = dataclasses.replace(result, model=assembly.model)
        predictor.metrics = {name: float(value) for name, value in result.metric_results.to_flat_dict().items()}
        return predictor

    def _with_schema(self, config: Mapping[str, Any]) -> Mapping[str, Any]:
        """Tell the EAV evaluator the attributes, if the model does not know them."""
        if config.get("evaluator") not in ("EAV", EAVEvaluator) or getattr(self.model, "knows_attributes", False):
            return config
        return {**config, "evaluator_kwargs": self.graph.schema.as_arguments() | config.get("evaluator_kwargs", {})}

    def _successor(self, model: Model, training: CoreTriplesFactory, held_out: Tensor | None) -> Predictor:
        other = Predictor(model, training, self.calibration)
        other.result = self.result
        other.metrics = self.metrics
        other.measured_on = self.measured_on
        other.recipe = self.recipe
        other.held_out = held_out
        other.decisions = self.decisions
        if self.dataset is not None or self.measured is not None:
            other.measured = self.measured or self
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    @functools.cached_property
    def answerer(self) -> Answerer:
        """Answers by id."""
        rejected = self.labels.found_triples(self.decisions.facts(are_right=False))
        rejected = rejected[(rejected >= 0).all(dim=1)]
        return Answerer(self._scorer, self.calibration, rejected[~are_among(rejected, self.graph.triples)])

    @functools.cached_property
    def applicability(self) -> Applicability:
        """Tells gaps from blanks that are meant, by id."""
        return Applicability(self.graph, self.held_out)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.reasoner, self.labels)

    @functools.cached_property
    def reasoner(self) -> Reasoner:
        """Gives the reasons for answers, by id."""
        return Reasoner(self.answerer, self.labels)

    @functools.cached_property
    def _doubter(self) -> Doubter:
        return Doubter(self.answerer, self.training, self.labels, self.held_out)

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes."""
        return list(self.graph.schema.names)

    def is_single_valued(self, relation: str) -> bool:
        """Tell whether next to no entity (under 2%) has two known answers for this attribute or link."""
        return self._scorer.is_single(self.labels.relations.id_of(relation))

    def _frame(self, answers: Answers, why: bool, known: bool = False, column: int = TAIL) -> pd.DataFrame:
        columns = {"score": answers.scores, "probability": answers.probabilities} | (
            {"known": answers.known} if known else {}
        )
        frame = self.labels.with_names(self.labels.frame(answers.triples, **columns))
        if why:
            frame["why"] = pd.array(self.reasoner.summaries(answers.triples, column), "str")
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
        :param why: add a column with the main reason for each answer.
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
        return self._frame(self.answerer.best(queries, column, k, among, include_known), why, include_known, column)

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
        self,
        min_probability: float | None = None,
        *,
        precision: float | None = None,
        relations: Asked = None,
        entities: Asked = None,
        why: bool = False,
        quiet: bool = False,
    ) -> pd.DataFrame:
        """Return the missing facts that are probable enough, the likeliest first.

        An entity gets only the relations that entities like it have. Where it has an answer already, nothing says
        that it lacks another, so the probability allows for that, and is lower than in :meth:`predict`.

        :param min_probability: by default 0.5, or with a precision 0.
        :param precision: fill as many of each relation's gaps as were right so often among its held-out ones. An
            entity that has an answer gets no other.
        :param relations: attributes or links to fill. By default the targets, or all attributes, or else all links.
        :param entities: fill the gaps of these alone.
        :param why: add a column with the main reason for each.
        :param quiet: do not print what became of each relation's blanks. The result's ``attrs`` tell it in any case.
        """
        bars = Bars(self.calibration, min_probability, precision)
        among = self.graph.schema.link_entities.numpy()
        if entities is not None:
            among = np.unique(np.array([self.labels.entities.id_of(label) for label in _listed(entities)], dtype=int))
        parts = []
        tallies = {}
        for relation in (relations is None and self.graph.targets) or self._relation_ids(relations):
            answers, tally = self.answerer.complete(relation, bars, among, self.applicability)
            parts.append(answers)
            tallies[self.labels.relations.labels[relation]] = tally
        frame = self._frame(Answers.join(parts).likeliest_first(), why)
        return _accounted(frame, account_of(tallies), tallies, quiet)

    def find_fills(
        self,
        table: Source,
        min_probability: float | None = None,
        *,
        precision: float | None = None,
        relations: Asked = None,
        append: bool = False,
        why: bool = False,
        review: str | os.PathLike[str] | None = None,
        database: Database | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Filling:
        """Do the work of :meth:`fill_table`, but write no filled table."""
        bars = Bars(self.calibration, min_probability, precision)
        require(
            precision is None or not append, "append", append, "unset with a precision, which is measured on blanks"
        )
        _require_reading_options(reading)
        sheet = None if review is None else check_sheet(review, overwrite, table, database)
        wanted = None if relations is None else self.labels.relations.labels[self._relation_ids(relations)].tolist()
        fold = self._fold_in_rows if isinstance(embedding_of(self.model), QueryModel) else None
        request = Request(wanted, bars, append, why or sheet is not None, self.decisions)
        answerer = RowAnswerer(self.answerer, self.applicability, fold)
        found = find_fills(table, self.labels, answerer, request, database, **reading)
        if sheet is not None:
            doubts = self.doubts(MAX_DOUBTS, relations=list(found.tallies), why=True)
            reviewer = Reviewer(found.rows, self.labels, self.labels.frame(self._true_facts))
            found.account.append(reviewer.write(found.offers, doubts, sheet))
        if why:
            return found
        return found._replace(fills=[dataclasses.replace(fill, why="") if fill.why else fill for fill in found.fills])

    def fill_table(
        self,
        table: Source,
        output: str | os.PathLike[str] | None = None,
        min_probability: float | None = None,
        *,
        precision: float | None = None,
        relations: Asked = None,
        append: bool = False,
        why: bool = False,
        review: str | os.PathLike[str] | None = None,
        database: Database | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """Return a table with its gaps filled, and a last column that marks what was. Its other cells stay as they are.

        Each row is answered from the cells that it has now, whether it is known, edited, new or without a key.

        :param output: also write it to this file: csv, tsv, or the format that it came in.
        :param min_probability: the least of a fill. By default 0.5, or with a precision 0.
        :param precision: fill as many of each column's gaps as were right so often among its held-out ones.
        :param relations: fill only these columns.
        :param append: also add values to the lists that hold some.
        :param why: put each fill's main reason into the mark.
        :param review: also write the fills and the doubts to this xlsx, csv or tsv file, for :meth:`with_review`.
        :param database: the SQLite file or SQLAlchemy URL that has the table, which is then given by its name.
        :param quiet: do not print what became of each column's blanks. The result's ``attrs`` tell it in any case.
        :param reading: ``separator``, ``encoding``, ``worksheet`` or ``header``, as for ``read_dataset``. ``name`` says
            which of several tables it is, where neither its file nor its columns tell.
        """
        path = check_output(table, output, overwrite, database)
        if path is not None and review is not None:
            check_sheet(review, overwrite, path, database)
        options: dict[str, Any] = {"precision": precision, "relations": relations, "append": append, "why": why}
        options |= {"review": review, "database": database, "overwrite": overwrite}
        found = self.find_fills(table, min_probability, **options, **reading)
        encoding = reading.get("encoding", "utf-8")
        frame = give_back(found.source, found.table, found.fills, self.labels.declaration, path, encoding=encoding)
        return _accounted(frame, found.account, found.tallies, quiet)

    def doubts(self, k: int = 20, *, relations: Asked = None, why: bool = False) -> pd.DataFrame:
        """Return the facts that are most likely wrong, held-out ones too, each with the likely right value ``instead``.

        :param relations: by default the attributes and foreign keys, or in a graph without attributes all links.
        :param why: add a column with each doubt's reason.
        """
        require_counts(k=k)
        asked = None if relations is None else self._relation_ids(relations)
        frame = self._doubter.doubts(asked, k + len(self.decisions), why)
        frame = self.decisions.open_doubts(frame, self.labels).head(k)
        if not why:
            return frame
        reasons = frame.pop("reason")
        texts = reasons.map(str).astype("str")
        if (by_scores := reasons.map(lambda reason: reason.cells is None).to_numpy(dtype=bool)).any():
            rivals = self.labels.triples(frame.loc[by_scores, ["head", "relation", "instead"]].to_numpy())
            texts[by_scores] += [f". {text}" for text in self.reasoner.summaries(rivals, TAIL)]
        return frame.assign(why=texts)

    def explain(
        self,
        head: str,
        relation: str,
        tail: str,
        *,
        asked: str = "tail",
        facts: Facts | None = None,
        paths: int = _PATHS,
        supports: int = _SUPPORTS,
    ) -> Explanation:
        """Return why a fact has the score and the probability that :meth:`predict` gives it.

        :param asked: which part of the fact was the question: ``"head"``, ``"relation"`` or ``"tail"``.
        :param facts: further facts, which may bring new entities. See :meth:`with_facts`.
        :param paths: the most paths to list beside the parts, each with at most so many ``supports``.
        """
        require_counts(paths=paths)
        require_counts(0, supports=supports)
        require(asked in ASKED, "asked", asked, "'head', 'relation' or 'tail'")
        if facts is not None:
            return self.with_facts(facts).explain(head, relation, tail, asked=asked, paths=paths, supports=supports)
        triple = self.labels.triple(*_rows([(head, relation, tail)])[0])
        return self._explainer.explain(triple, ASKED.index(asked), (paths, supports))

    def explain_doubt(self, head: str, relation: str, tail: str) -> Explanation:
        """Return why a known or held-out fact has the score and the probability that :meth:`doubts` gives it."""
        triple = self.labels.triple(*_rows([(head, relation, tail)])[0])
        is_true = bool(are_among(torch.tensor([triple]), self._true_facts))
        require(is_true, "A doubted fact", (head, relation, tail), "one that the model has")
        is_range = as_text(tail) in self.labels.values_of(triple[RELATION]).ids
        number = np.nan if is_range else self.labels.number_of(triple[RELATION], tail)
        return self._explainer.explain_doubt(self._doubter, triple, number, (_PATHS, _SUPPORTS))

    def explain_blank(
        self, head: str, relation: str, min_probability: float | None = None, *, precision: float | None = None
    ) -> Explanation:
        """Return why :meth:`complete` fills an entity's blank or leaves it, and the reasons for its best answer."""
        entity, asked, _ = self.labels.triple(head, relation, None)
        bar = Bars(self.calibration, min_probability, precision).of(asked)
        return self._explainer.explain_blank(self.applicability, entity, asked, bar, (_PATHS, _SUPPORTS))

    def evaluate(self, facts: Facts, **kwargs: Any) -> EAVMetricResults:
        """Rank true facts that the model was not trained on. ``kwargs`` go to the EAV evaluator."""
        triples = self.labels.evaluation_triples(_rows(facts))
        known = self.graph.triples
        if seen := len(triples) + len(known.unique(dim=0)) - len(torch.cat([known, triples]).unique(dim=0)):
            raise InputError(
                f"The model was trained on {seen:,} of these {len(triples):,} facts, so they test nothing."
            )
        evaluator = EAVEvaluator(
            **self._with_schema({"evaluator": "EAV", "evaluator_kwargs": kwargs})["evaluator_kwargs"]
        )
        true = [known] if self.held_out is None else [known, self.held_out]
        return evaluator.evaluate(self.model, triples, additional_filter_triples=true, use_tqdm=False)

    def with_facts(self, facts: Facts) -> Predictor:
        """Return a predictor that also knows these facts, which may name new entities and values, but no new relation.

        Each entity that gains a fact is answered from the facts that it has then. No weight that others use moves.
        """
        return self.with_changes(added=facts)

    def without_facts(self, facts: Facts) -> Predictor:
        """Return a predictor in whose counts, explanations and saved files these known or held-out facts are not.

        A label that no other fact names goes with them. Only :meth:`refit` takes them out of the weights.
        """
        return self.with_changes(retracted=facts)

    def with_changes(self, added: Facts = (), retracted: Facts = ()) -> Predictor:
        """Do :meth:`without_facts` and then :meth:`with_facts` in one step, so that no label is lost in between."""
        return self._changed(Change.of_facts(self.labels, self._true_facts, _rows(added), _rows(retracted)))

    def with_table(self, table: Source, *, whole: bool = False, quiet: bool = False, **reading: Any) -> Predictor:
        """Return a predictor that knows a table's rows as they are now: their values, numbers and words.

        :param whole: retract the rows that the table lacks. By default they stay.
        :param quiet: do not print what has changed.
        :param reading: ``separator``, ``encoding``, ``worksheet`` or ``header``, as for ``read_dataset``.
        """
        _require_reading_options(reading)
        change, account = change_of_table(table, self.labels, self._true_facts, whole, self.decisions, **reading)
        if not quiet:
            print(printable(str(account)), file=sys.stderr)
        return self._changed(change)

    def with_review(self, sheet: Source, *, quiet: bool = False, **reading: Any) -> Predictor:
        """Return a predictor that holds to the decisions in a review sheet of :meth:`fill_table`.

        It knows the values that were accepted or typed, and offers no rejected one again.

        :param quiet: do not print what was decided.
        :param reading: ``separator``, ``encoding`` or ``worksheet``, as for ``read_dataset``.
        """
        _require_reading_options(reading, _READING[:3])
        review = review_of(read_review(sheet, **reading), self.labels, self._true_facts)
        if not quiet:
            print(printable(str(review.account)), file=sys.stderr)
        other = self.with_changes(review.added, review.retracted)
        other.decisions = Decisions([*other.decisions.all, *review.decisions])
        return other

    @property
    def _true_facts(self) -> Tensor:
        known = self.training.mapped_triples
        return known if self.held_out is None else torch.cat([known, self.held_out])

    def _changed(self, change: Change, alters_known: bool = True) -> Predictor:
        revision = revise(self.training, self.held_out, self.labels, change)
        model = updated_model(self.model, self.graph, revision, alters_known)
        other = self._successor(model, revision.training, revision.held_out)
        other.decisions = self.decisions.lasting(self.labels, other.labels, change.retracted)
        if len(change.retracted) or change.words is not None:  # These hold the data as it was.
            other.result = other.measured = None
        return other

    def _fold_in_rows(self, facts: Tensor, count: int) -> Answerer:
        free = (label for row in itertools.count() if (label := f"new row {row}") not in self.labels.entities.ids)
        change = Change(facts[:0], facts, list(itertools.islice(free, count)), np.full(len(facts), np.nan))
        return self._changed(change, alters_known=False).answerer

    def refit(self) -> Predictor:
        """Train the embedding and the sources again, on the known and the held-out facts.

        The weights of the evidence, the calibration and the metrics stay these.
        """
        if self.held_out is None:
            raise InputError(
                "This model cannot be refitted: it was saved without its held-out facts, as version 0.1.0 did, or "
                "never had any. Fit it again from your data."
            )
        if self.recipe is None:
            raise InputError(
                "This model cannot be refitted, as its settings are not known. Only fit() records them, and they are "
                "saved only if all are plain data."
            )
        config = self.recipe["pipeline"] | {"device": self.model.device, "use_tqdm": self.recipe["use_tqdm"]}
        result = runs.train(config, self.training.clone_and_exchange_triples(self._true_facts))
        retrain = functools.partial(Ranker.retrained, epochs=self.recipe["epochs"])
        model = with_evidence_of(self.model, result.model, result.training, retrain)
        return self._successor(model, result.training, self.held_out[:0])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that :func:`load` reads anywhere, without the source data. Of several workers, one writes."""
        if workers.rank():
            return
        notes = {
            "calibration": self.calibration.as_data(),
            "metrics": self.metrics,
            "measured_on": self.measured_on,
            "recipe": _as_json_or_none(self.recipe),
            "decisions": self.decisions.all,
        }
        storage.save(storage.Stored(self.model, self.training, notes, self.held_out), path, overwrite)


def _as_json_or_none(data: Any) -> Any:
    try:
        return json.loads(json.dumps(data))
    except TypeError:
        return None


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Predictor:
    """Read a folder that :meth:`Predictor.save` wrote."""
    model, training, notes, held_out = storage.load(path, device)
    with storage.naming_damage(path):
        predictor = Predictor(model, training, Calibration.from_data(notes["calibration"]))
        predictor.metrics = notes["metrics"]
        predictor.measured_on = notes.get("measured_on", "testing")
        predictor.recipe = notes.get("recipe")
        predictor.held_out = held_out
        predictor.decisions = Decisions(notes.get("decisions", ()))
    return predictor
