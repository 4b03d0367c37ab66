"""The predictor: all that users ask of a trained model, by label. Each method hands its work to the module for it."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from pykeen.datasets import Dataset
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
lazy from pykeen.pipeline import PipelineResult

from . import assembling, storage, workers
from .answers.answerer import Answerer
from .answers.applicability import Applicability
from .answers.bars import Bars
from .answers.completion import Completer
from .answers.decisions import Decisions
from .answers.doubts.doubter import Doubter
from .answers.frames import frame_of, tell, with_account
from .answers.rows import RowAnswerer
from .answers.tally import account_of
from .arguments import (
    FILE_OPTIONS,
    TABLE_OPTIONS,
    Asked,
    Facts,
    candidate_ids,
    distinct_ids,
    fact_ids,
    fact_rows,
    query_ids,
    require_options,
)
from .datasets.factories import aligned
from .errors import require, require_counts
from .evaluation.results import EAVMetricResults, metrics_by_name
from .explain.doubting import with_reasons_in_words
from .explain.explainer import Explainer
from .explain.explanation import Explanation
from .explain.reasoner import Reasoner
from .explain.search import USUAL_LIMITS, Limits
from .filling import Filling, Request, find_fills
from .graph.graph import Graph
from .graph.queries import RELATION
from .io.frames import as_text
from .io.linked.connection import Database
from .io.paths import Source
from .io.review_sheet import check_sheet, read_review
from .io.writing import check_output, give_back
from .labels import PARTS, Labels
from .models.base import QueryModel
from .ranking.assembly import Fold, are_among, graph_of
from .ranking.calibration import Calibration
from .ranking.model import embedding_of
from .ranking.scoring import Scorer, single_valued
from .reviewing import MAX_DOUBTS, Reviewer
from .training.presets import epochs_for
from .updating.changes import Change, revise
from .updating.models import updated_model
from .updating.refitting import refitted
from .updating.reviews import review_of
from .updating.tables import change_of_table
from .vectors import vectors_of


class Predictor:
    """A trained model with its labels and its known facts, which are those that it was trained on.

    :func:`fit` and :func:`load` return one. A *probability* is the chance that a fact is true, given that its query has
    an answer which the model does not know.

    :param model: any PyKEEN model.
    :param training: the factory that it was trained on.
    :param calibration: what turns its scores into probabilities. Without one they are a plain softmax.

    >>> bare = eav.Predictor(predictor.result.model, predictor.result.training)
    >>> "language" in bare.attributes
    True
    """

    def __init__(self, model: Model, training: CoreTriplesFactory, calibration: Calibration | None = None) -> None:
        #: The PyKEEN model whose ``predict`` gives the final scores, and its factory.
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
        """Return a calibrated predictor that gives the trained model of any pipeline the evidence.

        The evidence is weighed on the validation part of the dataset, or else on the facts of an early stopper. With
        neither, the predictor has the embedding alone, and its probabilities are a plain softmax.

        :param result: what PyKEEN's ``pipeline`` returned.
        :param dataset: the one that the model was trained on. The result is measured anew on its test part.
        :param evidence: False for the embedding alone, or the names of the sources to use.

        >>> from pykeen.pipeline import pipeline
        >>> result = pipeline(dataset=dataset, model="DistMult", epochs=1, use_tqdm=False)
        >>> stock = eav.Predictor.from_result(result, dataset, evidence=["priors"])
        >>> 0 < stock.result.get_metric("link.mrr") <= 1
        True
        """
        dataset = None if dataset is None else aligned(dataset, result.training)
        parts, evidence, config = assembling.plan_for(result, dataset, evidence)
        predictor = cls.assembled(result, parts, evidence, epochs_for(result.training.num_triples), config)
        predictor.dataset = dataset
        return predictor

    @classmethod
    def assembled(
        cls,
        result: PipelineResult,
        parts: assembling.Parts,
        evidence: bool | Sequence[str],
        epochs: int,
        config: Mapping[str, Any] | None,
        further: Sequence[Fold] = (),
    ) -> Predictor:
        """Do as :meth:`from_result`, with each of its choices given. It is the last step of :func:`fit`.

        :param result: what PyKEEN's ``pipeline`` returned.
        :param parts: the validation part and the test part, with the ids of the training part. Either may be None.
        :param evidence: False for the embedding alone, True for all sources, or the names of some.
        :param epochs: how thoroughly the sources train.
        :param config: the arguments of ``pipeline`` that say how to measure. None keeps the result's metrics.
        :param further: other embeddings, whose held-out facts add to a small validation part.

        >>> parts = (dataset.validation, None)
        >>> eav.Predictor.assembled(predictor.result, parts, False, 1, {"evaluator": "EAV"}).measured_on
        'validation'
        """
        made = assembling.assembled(result, parts, evidence, epochs, config, further)
        predictor = cls(made.result.model, result.training, made.calibration)
        predictor.result = made.result
        predictor.held_out = made.held_out
        predictor.measured_on = made.measured_on
        predictor.metrics = metrics_by_name(made.result.metric_results)
        return predictor

    # What the model knows

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes."""
        return list(self.graph.schema.names)

    def is_single_valued(self, relation: str) -> bool:
        """Tell whether next to no entity (under 2%) has two known answers for a relation.

        :param relation: an attribute or a link.

        >>> predictor.is_single_valued("mother_tongue"), predictor.is_single_valued("language")
        (True, False)
        """
        return self._scorer.is_single(self.labels.relations.id_of(relation))

    def vectors(self, kind: str = "entity") -> pd.DataFrame:
        """Return the embedding's trained vectors, with a row for each label and a column for each number.

        What has no trained vector has no row: a label without a known fact, and in KGE-EAV and KR-EAR an attribute.
        Where a model has several vectors or a matrix for one label, they stand side by side, and so do the real and
        the imaginary part of a complex number. A relation's row is that of its stored direction.

        :param kind: ``"entity"``, ``"relation"``, or ``"value"`` for the values of attributes.

        >>> values = predictor.vectors("value")
        >>> "Greek" in values.index, "Greek" in predictor.vectors("entity").index
        (True, False)
        """
        return vectors_of(self.model, self.graph, self.labels, kind)

    def evaluate(self, facts: Facts, **kwargs: Any) -> EAVMetricResults:
        """Rank true facts that the model was not trained on, and return the metrics.

        :param facts: (head, relation, tail) labels, or a DataFrame with those columns. A known one is an error.
        :param kwargs: arguments of :class:`EAVEvaluator`.

        >>> 0 < predictor.evaluate(dataset.testing.triples).get_metric("attribute.mrr") <= 1
        True
        """
        triples = self.labels.evaluation_triples(fact_rows(facts))
        return assembling.evaluated(self.model, self.graph, triples, self.held_out, kwargs)

    # Answers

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
        """Return the best answers for the one part that is left out, as facts with a score and a probability.

        :param head: an entity, or a list with one for each query.
        :param relation: an attribute or a link, or a list of them.
        :param tail: an entity or a value, or a list of them.
        :param k: the most answers for each query.
        :param candidates: rank only these. Their scores and probabilities stay as they are among all.
        :param include_known: list the known facts too, and add the column ``known``.
        :param facts: further facts, which may bring new entities. See :meth:`with_facts`.
        :param why: add a column with the main reason for each answer.

        >>> answers = predictor.predict(relation="language", tail="Greek", k=3)
        >>> list(answers.columns), len(answers)
        (['head', 'relation', 'tail', 'score', 'probability'], 3)
        """
        require_counts(k=k)
        asked = self if facts is None else self.with_facts(facts)
        queries, column = query_ids(asked.labels, (head, relation, tail))
        among = None if candidates is None else candidate_ids(asked.labels, candidates, queries, column)
        scoring = asked.reasoner.score if why else None
        answers = asked.answerer.best(queries, column, k, among, include_known, scoring)
        return frame_of(answers, asked.labels, why, include_known)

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

        :param min_probability: the least of a fact. By default 0.5, or with a precision 0.
        :param precision: fill as many of each relation's gaps as were right so often among its held-out ones. An
            entity that has an answer gets no other.
        :param relations: attributes or links to fill, for every entity. By default the targets, or all attributes, or
            else all links.
        :param entities: fill the gaps of these alone.
        :param why: add a column with the main reason for each.
        :param quiet: do not print what became of each relation's blanks. The result's ``attrs`` tell it in any case.

        >>> missing = predictor.complete(0.1, relations="language", quiet=True)
        >>> set(missing["relation"]), bool(missing["probability"].min() >= 0.1)
        ({'language'}, True)
        """
        bars = Bars(self.calibration, min_probability, precision)
        heads = self.graph.schema.link_entities.numpy()
        if entities is not None:
            heads = np.array(sorted(distinct_ids(self.labels.entities, entities)), dtype=int)
        relation_ids = self.graph.targets or self.labels.usual_relations()
        if relations is not None:
            relation_ids = distinct_ids(self.labels.relations, relations)
        scoring = self.reasoner.score if why else None
        completer = Completer(self.answerer, self.applicability, bars, scoring)
        answers, by_id = completer.complete(relation_ids, heads)
        tallies = {self.labels.relations.labels[relation]: tally for relation, tally in by_id.items()}
        account = account_of(tallies)
        tell(account, quiet)
        return with_account(frame_of(answers, self.labels, why), account, tallies)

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

        :param table: a file or a DataFrame, or the name of a table in ``database``.
        :param output: also write it to this file: csv, tsv, or the format that it came in.
        :param min_probability: the least of a fill. By default 0.5, or with a precision 0.
        :param precision: fill as many of each column's gaps as were right so often among its held-out ones.
        :param relations: fill only these columns.
        :param append: also add values to the lists that hold some.
        :param why: put each fill's main reason into the mark.
        :param review: also write the fills and the doubts to this xlsx, csv or tsv file, for :meth:`with_review`.
        :param database: the SQLite file or SQLAlchemy URL that has the table.
        :param overwrite: replace ``output`` and ``review`` if they exist.
        :param quiet: do not print what became of each column's blanks. The result's ``attrs`` tell it in any case.
        :param reading: ``separator``, ``encoding``, ``worksheet`` or ``header``, as for :func:`read_dataset`. ``name``
            says which of several tables it is, where neither its file nor its columns tell.

        >>> import pandas as pd
        >>> table = pd.DataFrame({"name": ["Zoe"], "mother_tongue": ["Greek"], "language": [None]})
        >>> list(predictor.fill_table(table, quiet=True).columns)
        ['name', 'mother_tongue', 'language', 'predicted']
        """
        path = check_output(table, output, overwrite, database)
        if path is not None and review is not None:
            check_sheet(review, overwrite, path, database)
        found = self.find_fills(
            table,
            min_probability,
            precision=precision,
            relations=relations,
            append=append,
            why=why,
            review=review,
            database=database,
            overwrite=overwrite,
            **reading,
        )
        encoding = reading.get("encoding", "utf-8")
        frame = give_back(found.source, found.table, found.fills, self.labels.declaration, path, encoding=encoding)
        tell(found.account, quiet)
        return with_account(frame, found.account, found.tallies)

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
        """Return what :meth:`fill_table` would write: the ``fills``, with the ``table`` as read and the ``account``.

        :param table: a file or a DataFrame, or the name of a table in ``database``.
        :param min_probability: the least of a fill. By default 0.5, or with a precision 0.
        :param precision: fill as many of each column's gaps as were right so often among its held-out ones.
        :param relations: fill only these columns.
        :param append: also add values to the lists that hold some.
        :param why: give each fill its main reason and its runner-up.
        :param review: write the fills and the doubts to this xlsx, csv or tsv file, for :meth:`with_review`.
        :param database: the SQLite file or SQLAlchemy URL that has the table.
        :param overwrite: replace ``review`` if it exists.
        :param reading: as for :meth:`fill_table`.

        >>> found = predictor.find_fills("people.csv", 0, relations="profession")
        >>> {found.table.sheet.row(0)[fill.column] for fill in found.fills}
        {'profession'}
        """
        bars = Bars(self.calibration, min_probability, precision)
        require(
            precision is None or not append, "append", append, "unset with a precision, which is measured on blanks"
        )
        require_options(reading, TABLE_OPTIONS)
        sheet = None if review is None else check_sheet(review, overwrite, table, database)
        wanted = None if relations is None else distinct_ids(self.labels.relations, relations)
        request = Request(wanted, bars, append, why or sheet is not None, self.decisions)
        found = find_fills(table, self.labels, self._row_answerer(), request, database, **reading)
        if sheet is not None:
            doubts = self.doubts(MAX_DOUBTS, relations=list(found.tallies), why=True)
            reviewer = Reviewer(found.rows, self.labels, self.labels.frame(self._true_facts))
            found.account.append(reviewer.write(found.offers, doubts, sheet))
        return found if why else found.without_reasons()

    def doubts(self, k: int = 20, *, relations: Asked = None, why: bool = False) -> pd.DataFrame:
        """Return the facts that are most likely wrong, held-out ones too, each with the likely right value ``instead``.

        The ``probability`` is the chance that the fact is right, and the ``score`` the log-odds of that.

        :param k: the most facts to list.
        :param relations: by default the attributes and foreign keys, or in a graph without attributes all links.
        :param why: add a column with each doubt's reason.

        >>> list(predictor.doubts(5).columns)
        ['head', 'relation', 'tail', 'score', 'probability', 'instead']
        """
        require_counts(k=k)
        asked = None if relations is None else distinct_ids(self.labels.relations, relations)
        frame = self._doubter.doubts(asked, k + len(self.decisions), why)
        frame = self.decisions.open_doubts(frame, self.labels).head(k)
        return with_reasons_in_words(frame, self.reasoner, self.labels) if why else frame

    # Explanations

    def explain(
        self,
        head: str,
        relation: str,
        tail: str,
        *,
        asked: str = "tail",
        facts: Facts | None = None,
        paths: int = USUAL_LIMITS.paths,
        supports: int = USUAL_LIMITS.supports,
    ) -> Explanation:
        """Return why a fact has the score and the probability that :meth:`predict` gives it.

        :param head: the fact's entity.
        :param relation: its attribute or link.
        :param tail: its value or other entity.
        :param asked: which part of the fact was the question: ``"head"``, ``"relation"`` or ``"tail"``.
        :param facts: further facts, which may bring new entities. See :meth:`with_facts`.
        :param paths: the most paths to list beside the parts.
        :param supports: the most known cases to list for each path.

        >>> why = predictor.explain("Zoe", "language", "Greek", facts=[("Zoe", "mother_tongue", "Greek")])
        >>> why.paths[0].facts
        (Fact(head='Zoe', relation='mother_tongue', tail='Greek'),)
        """
        require_counts(paths=paths)
        require_counts(0, supports=supports)
        require(asked in PARTS, "asked", asked, "'head', 'relation' or 'tail'")
        knowing = self if facts is None else self.with_facts(facts)
        triple = fact_ids(knowing.labels, head, relation, tail)
        return knowing._explainer.explain(triple, PARTS.index(asked), Limits(paths, supports))

    def explain_doubt(self, head: str, relation: str, tail: str) -> Explanation:
        """Return why a known or held-out fact has the score and the probability that :meth:`doubts` gives it.

        :param head: the fact's entity.
        :param relation: its attribute or link.
        :param tail: its value or other entity. A number may be given as it stands in its cell.

        >>> doubt = predictor.doubts(1).iloc[0]
        >>> doubt["instead"] in predictor.explain_doubt(doubt["head"], doubt["relation"], doubt["tail"]).verdict
        True
        """
        triple = fact_ids(self.labels, head, relation, tail)
        is_true = bool(are_among(torch.tensor([triple]), self._true_facts))
        require(is_true, "A doubted fact", (head, relation, tail), "one that the model has")
        is_range = as_text(tail) in self.labels.values_of(triple[RELATION]).ids
        number = np.nan if is_range else self.labels.number_of(triple[RELATION], tail)
        return self._explainer.explain_doubt(self._doubter, triple, number)

    def explain_blank(
        self, head: str, relation: str, min_probability: float | None = None, *, precision: float | None = None
    ) -> Explanation:
        """Return the explanation of a blank's best answer, whose ``verdict`` says why it is filled or left.

        :param head: the entity.
        :param relation: the attribute or link that it lacks.
        :param min_probability: as for :meth:`complete`.
        :param precision: as for :meth:`complete`.

        >>> city = predictor.predict(relation="official_language", tail="Greek", include_known=True)["head"][0]
        >>> predictor.explain_blank(city, "hobby").verdict
        'The hobby of ... is left blank: it does not apply, ...'
        """
        entity_id, relation_id, _ = self.labels.triple(head, relation, None)
        bar = Bars(self.calibration, min_probability, precision).of(relation_id)
        return self._explainer.explain_blank(self.applicability, entity_id, relation_id, bar)

    # Updates. Each returns a new predictor, and leaves this one as it is.

    def with_facts(self, facts: Facts) -> Predictor:
        """Return a predictor that also knows some facts.

        Each entity that gains a fact is answered from the facts that it has then. No weight that others use moves.

        :param facts: (head, relation, tail) labels, or a DataFrame with those columns. They may name new entities and
            values, but no new relation.

        >>> extended = predictor.with_facts([("Zoe", "mother_tongue", "Greek")])
        >>> len(extended.predict("Zoe", "language", k=3))
        3
        """
        return self.with_changes(added=facts)

    def without_facts(self, facts: Facts) -> Predictor:
        """Return a predictor in whose counts, explanations and saved files some facts are not.

        A label that no other fact names goes with them. Only :meth:`refit` takes them out of the weights.

        :param facts: known or held-out ones. Any other is an error.

        >>> reduced = predictor.without_facts(dataset.training.triples[:2])
        >>> predictor.training.num_triples - reduced.training.num_triples
        2
        """
        return self.with_changes(retracted=facts)

    def with_changes(self, added: Facts = (), retracted: Facts = ()) -> Predictor:
        """Do :meth:`without_facts` and then :meth:`with_facts` in one step, so that no label is lost in between.

        :param added: the facts to know.
        :param retracted: the known or held-out facts to forget.

        >>> changed = predictor.with_changes([("Zoe", "hobby", "chess")], dataset.training.triples[:1])
        >>> changed.training.num_triples == predictor.training.num_triples
        True
        """
        return self._changed(Change.of_facts(self.labels, self._true_facts, fact_rows(added), fact_rows(retracted)))

    def with_table(self, table: Source, *, whole: bool = False, quiet: bool = False, **reading: Any) -> Predictor:
        """Return a predictor that knows a table's rows as they are now: their values, numbers and words.

        :param table: a file or a DataFrame with some or all rows. They may be new ones.
        :param whole: retract the rows that the table lacks. By default they stay.
        :param quiet: do not print what has changed.
        :param reading: as for :meth:`fill_table`.

        >>> updated = predictor.with_table("people.csv", quiet=True)
        >>> updated.training.num_entities > predictor.training.num_entities
        True
        """
        require_options(reading, TABLE_OPTIONS)
        change, account = change_of_table(table, self.labels, self._true_facts, whole, self.decisions, **reading)
        tell(account, quiet)
        return self._changed(change)

    def with_review(self, sheet: Source, *, quiet: bool = False, **reading: Any) -> Predictor:
        """Return a predictor that knows the values which a review accepted or typed, and offers no rejected one again.

        :param sheet: the ``review`` of :meth:`fill_table` with its decisions, as a file or a DataFrame.
        :param quiet: do not print what was decided.
        :param reading: ``separator``, ``encoding`` or ``worksheet``, as for :func:`read_dataset`.

        >>> import pandas as pd
        >>> found = predictor.find_fills("people.csv", 0, relations="profession", review="to-review.csv")
        >>> sheet = pd.read_csv("to-review.csv").head(3).assign(decision="accept")
        >>> len(predictor.with_review(sheet, quiet=True).decisions) >= 3
        True
        """
        require_options(reading, FILE_OPTIONS)
        review = review_of(read_review(sheet, **reading), self.labels, self._true_facts)
        tell(review.account, quiet)
        other = self.with_changes(review.added, review.retracted)
        other.decisions = Decisions([*other.decisions.all, *review.decisions])
        return other

    def refit(self) -> Predictor:
        """Return a predictor whose embedding and sources are trained again, on the known and the held-out facts.

        The weights of the evidence, the calibration and the metrics stay these.

        >>> first = eav.fit(dataset, epochs=1, evidence=False)
        >>> first.refit().training.num_triples > first.training.num_triples
        True
        """
        model, training = refitted(self.model, self.training, self.held_out, self.recipe)
        return self._successor(model, training, training.mapped_triples[:0])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that :func:`load` reads anywhere, without the source data. Of several workers, one writes.

        :param path: the folder.
        :param overwrite: replace a model that is there.

        >>> predictor.save("saved-model", overwrite=True)
        """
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

    # What does the work, by id. Each is made on first use, and none is pickled.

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
    def reasoner(self) -> Reasoner:
        """Gives the reasons for answers, by id."""
        return Reasoner(self.answerer, self.labels)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.reasoner, self.labels)

    @functools.cached_property
    def _doubter(self) -> Doubter:
        return Doubter(self.answerer, self.training, self.labels, self.held_out)

    def _row_answerer(self) -> RowAnswerer:
        def fold_in(facts: Tensor, count: int) -> Answerer:
            return self._changed(Change.of_new_rows(self.labels, facts, count), alters_known=False).answerer

        can_fold_in = isinstance(embedding_of(self.model), QueryModel)
        return RowAnswerer(self.answerer, self.applicability, fold_in if can_fold_in else None)

    @property
    def _true_facts(self) -> Tensor:
        """The ``(n, 3)`` known and held-out facts."""
        known = self.training.mapped_triples
        return known if self.held_out is None else torch.cat([known, self.held_out])

    def _successor(self, model: Model, training: CoreTriplesFactory, held_out: Tensor | None) -> Predictor:
        """Return a predictor of other facts, with this one's calibration, figures and decisions."""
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

    def _changed(self, change: Change, alters_known: bool = True) -> Predictor:
        revision = revise(self.training, self.held_out, self.labels, change)
        model = updated_model(self.model, self.graph, revision, alters_known)
        other = self._successor(model, revision.training, revision.held_out)
        other.decisions = self.decisions.lasting(self.labels, other.labels, change.retracted)
        if len(change.retracted) or change.words is not None:  # These two hold the data as it was.
            other.result = None
            other.measured = None
        return other


def _as_json_or_none(data: Any) -> Any:
    try:
        return json.loads(json.dumps(data))
    except TypeError:
        return None


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Predictor:
    """Return the predictor that :meth:`Predictor.save` wrote.

    :param path: its folder.
    :param device: where its embedding goes: ``"cpu"`` or ``"cuda"``.

    >>> predictor.save("loaded-model", overwrite=True)
    >>> eav.load("loaded-model").metrics == predictor.metrics
    True
    """
    model, training, notes, held_out = storage.load(path, device)
    with storage.naming_damage(path):
        predictor = Predictor(model, training, Calibration.from_data(notes["calibration"]))
        predictor.metrics = notes["metrics"]
        predictor.measured_on = notes.get("measured_on", "testing")
        predictor.recipe = notes.get("recipe")
        predictor.held_out = held_out
        predictor.decisions = Decisions(notes.get("decisions", ()))
    return predictor
