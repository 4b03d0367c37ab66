"""The EAV evaluator."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import pandas as pd
import torch
from pykeen.evaluation import Evaluator
from pykeen.evaluation.evaluator import prepare_filter_triples
from pykeen.models import Model
from pykeen.triples.triples_factory import restrict_triples
from torch import Tensor
from tqdm.auto import tqdm

from ..errors import InputError, require, require_counts, require_numbers
from ..graph.index import QUERY_COLUMNS, AnswerIndex
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.schema import Schema, slots_of
from ..models.base import SchemaModel
from ..models.links import TARGETS
from ..models.similarity import numbers_per_score
from .ranks import Ranks, rank
from .results import EAVMetricKey, EAVMetricResults

TASKS = ("link", "relation", "attribute")
#: On a CPU, more scores at once would leave the cache, and the allocator would not reuse their memory.
_MAX_SCORES = 2**22
#: The memory that a score takes at least, with its ranking.
_LEAST_BYTES = 64


class _Job(NamedTuple):
    """Facts whose answers in one column are ranked among the same candidates."""

    labels: dict[str, str]
    triples: Tensor
    column: int
    #: What the model is asked to score, or None for everything.
    ids: Tensor | None
    #: Each fact's answer as a column of the scores, or -1.
    answers: Tensor
    truths: AnswerIndex


class EAVEvaluator(Evaluator[EAVMetricKey]):
    """Ranks the heads, tails and relations of links, and the values of attribute facts, both raw and filtered.

    >>> known = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    >>> evaluator = eav.EAVEvaluator(tasks=["attribute"])
    >>> facts = dataset.testing.mapped_triples
    >>> results = evaluator.evaluate(predictor.model, facts, additional_filter_triples=known, use_tqdm=False)
    >>> results.get_metric("attribute.hits@1") > 0.3
    True
    """

    metric_result_cls = EAVMetricResults

    def __init__(
        self,
        attributes: Sequence[Mapping[str, Any]] | None = None,
        only_values: Sequence[int] = (),
        tasks: Sequence[str] = TASKS,
        ks: Sequence[int] = (1, 3, 5, 10),
        megabytes: float = 256,
        filtered: bool = True,
        **kwargs: Any,
    ) -> None:
        """Make the evaluator. All its arguments are JSON data.

        :param attributes: for a model that knows no attributes. ``Schema.as_arguments`` gives this and the next.
        :param only_values: the entity ids that never answer a link.
        :param tasks: which of ``link``, ``relation`` and ``attribute`` to rank.
        :param ks: the cut-offs of Hits@k.
        :param megabytes: bounds the memory for the scores of a batch and for what the model makes on the way.
        :param filtered: must stay on. The raw metrics come too.
        :param kwargs: those of PyKEEN's ``Evaluator``.
        """
        require(len(tasks) > 0 and set(tasks) <= set(TASKS), "tasks", tasks, f"a list of one or more of {TASKS}")
        require(filtered, "filtered", filtered, "left on: raw metrics come too, under names such as link.raw.mrr")
        require_numbers(above=True, megabytes=megabytes)
        for k in ks:
            require_counts(ks=k)
        for attribute in attributes or ():
            fits = isinstance(attribute, Mapping) and {"relation", "values"} <= set(attribute)
            require(fits, "Each attribute", attribute, "a mapping with ids under 'relation' and 'values'")
        super().__init__(filtered=True, **kwargs)
        self.attributes = attributes
        self.only_values = only_values
        self.tasks = tasks
        self.ks = tuple(ks)
        self.megabytes = megabytes

    def evaluate(  # type: ignore[override]
        self,
        model: Model,
        mapped_triples: Tensor,
        batch_size: int | None = None,
        slice_size: int | None = None,
        device: torch.device | None = None,
        use_tqdm: bool = True,
        tqdm_kwargs: Mapping[str, Any] | None = None,
        restrict_entities_to: Collection[int] | None = None,
        restrict_relations_to: Collection[int] | None = None,
        do_time_consuming_checks: bool = True,
        additional_filter_triples: Tensor | list[Tensor] | None = None,
        pre_filtered_triples: bool = True,
        targets: Collection[str] = TARGETS,
    ) -> EAVMetricResults:
        """Rank the facts. The arguments are those of PyKEEN's evaluator; a batch size can only lower the bound."""
        triples = mapped_triples.cpu()
        entities = None if restrict_entities_to is None else torch.tensor([int(i) for i in restrict_entities_to])
        filters = _as_list(additional_filter_triples, triples)
        known = torch.cat([triples, *(_touching(triples, part, model.num_entities) for part in filters)])
        if not pre_filtered_triples:
            triples = restrict_triples(triples, restrict_entities_to, restrict_relations_to)
        model = model.to(device or model.device).eval()
        jobs = [job for job in self._jobs(model, triples, known, entities) if TARGETS[job.column] in targets]
        if not jobs:
            raise InputError(
                f"There is nothing to evaluate: none of {len(triples)} facts suits the tasks {self.tasks}."
            )
        total = sum(len(job.triples) for job in jobs)
        bar = {"desc": "Evaluating", "total": total, "unit": "rank", "unit_scale": True, "disable": not use_tqdm}
        with tqdm(**(bar | dict(tqdm_kwargs or {}))) as progress, torch.inference_mode():
            ranks = [list(self._rank(model, job, batch_size, slice_size, progress)) for job in jobs]
        columns = [
            torch.cat(column).numpy() for column in zip(*(part for parts in ranks for part in parts), strict=True)
        ]
        table = pd.DataFrame(torch.cat([job.triples for job in jobs]).numpy(), columns=list(TARGETS))
        labels = pd.DataFrame([job.labels for job in jobs], columns=["task", "subset", "attribute"])
        labels = labels.loc[labels.index.repeat([len(job.triples) for job in jobs])].reset_index(drop=True)
        table = table.join(labels).assign(**dict(zip(Ranks._fields, columns, strict=True)))
        return EAVMetricResults.from_ranks(table, self.ks)

    def _schema(self, model: Model) -> Schema:
        if self.attributes is None and isinstance(model, SchemaModel):
            return model.schema
        return Schema(model.num_entities, model.num_real_relations, self.attributes or (), self.only_values)

    def _jobs(self, model: Model, triples: Tensor, known: Tensor, entities: Tensor | None) -> Iterator[_Job]:
        schema = self._schema(model)
        # In order of relation, a model that maps its candidates for each relation does so least often.
        triples = triples[triples[:, RELATION].argsort(stable=True)]
        links, facts = schema.split(triples)
        known_links, known_facts = schema.split(known)

        def link_job(task: str, column: int, ids: Tensor | None, slots: Tensor) -> _Job:
            index = AnswerIndex(known_links, column, slots[known_links[:, column]], schema.num_entities)
            # Facts of one query come together too, so that it is scored once.
            anchors = links[:, QUERY_COLUMNS[column][0]]
            rows = links[(links[:, RELATION] * schema.num_entities + anchors).argsort(stable=True)]
            return _Job({"task": task, "subset": TARGETS[column]}, rows, column, ids, slots[rows[:, column]], index)

        if len(links) and "link" in self.tasks:
            ids = None if schema is getattr(model, "schema", None) or not self.only_values else schema.link_entities
            if entities is not None:
                ids = entities[schema.is_linkable[entities]].unique()
            slots = torch.arange(schema.num_entities) if ids is None else slots_of(ids, schema.num_entities)
            yield link_job("link", HEAD, ids, slots)
            yield link_job("link", TAIL, ids, slots)
        if len(links) and "relation" in self.tasks:
            ids = schema.link_relations * (2 if model.use_inverse_triples else 1)
            yield link_job("relation", RELATION, ids, slots_of(schema.link_relations, schema.num_relations))
        if len(facts) and "attribute" in self.tasks:
            yield from _attribute_jobs(
                schema, triples[schema.attribute_of[triples[:, RELATION]] >= 0], facts, known_facts
            )

    def _rank(
        self, model: Model, job: _Job, batch_size: int | None, slice_size: int | None, progress: tqdm
    ) -> Iterator[Ranks]:
        width = model.num_entities if job.ids is None else len(job.ids)
        ids = None if job.ids is None else job.ids.to(model.device)
        at_once = max(1, int(self.megabytes * 2**20) // max(_LEAST_BYTES, 24 * numbers_per_score(model)))
        at_once = min(at_once, _MAX_SCORES) if model.device.type == "cpu" else at_once
        step = min(max(1, at_once // max(1, width)), batch_size or self.batch_size or len(job.triples))
        slice_size = slice_size or self.slice_size or (at_once if at_once < width else None)
        for triples, answers in zip(job.triples.split(step), job.answers.split(step), strict=True):
            scores = torch.empty(len(triples), 0)
            if width:
                queries, copies = _distinct_queries(triples, job.column)
                scores = model.predict(queries, TARGETS[job.column], ids=ids, slice_size=slice_size, mode=self.mode)
                if len(queries) < len(triples):
                    scores = scores.index_select(0, copies.to(scores.device))
            yield rank(scores, answers, job.truths.known_for(triples))
            progress.update(len(triples))

    def clear(self) -> None:
        """Do nothing: no state outlives :meth:`evaluate`."""

    def process_scores_(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse scores from PyKEEN's evaluation loops, which have lost the raw ranking and know no domains."""
        raise InputError("The EAV evaluator asks the model for scores itself. Call evaluate(), not an evaluation loop.")

    finalize = process_scores_


def _distinct_queries(triples: Tensor, column: int) -> tuple[Tensor, Tensor]:
    """Return the first of each run of ``(b, 3)`` facts that make one query, and each fact's place among those."""
    given = triples[:, QUERY_COLUMNS[column]]
    is_first = torch.ones(len(triples), dtype=torch.bool)
    is_first[1:] = (given[1:] != given[:-1]).any(dim=1)
    return triples[is_first], is_first.cumsum(0) - 1


def _as_list(filters: Tensor | list[Tensor] | None, triples: Tensor) -> list[Tensor]:
    if filters is None:
        prepare_filter_triples(triples)  # For its warning that the training facts are not filtered.
        return []
    return [part.cpu() for part in ([filters] if isinstance(filters, Tensor) else filters)]


def _touching(triples: Tensor, others: Tensor, num_entities: int) -> Tensor:
    """Return those of ``(m, 3)`` others that share the head or the tail of a triple. No more answer its queries."""
    is_head = torch.zeros(num_entities, dtype=torch.bool).index_fill_(0, triples[:, HEAD], True)
    is_tail = torch.zeros(num_entities, dtype=torch.bool).index_fill_(0, triples[:, TAIL], True)
    return others[is_head[others[:, HEAD]] | is_tail[others[:, TAIL]]]


def _attribute_jobs(schema: Schema, triples: Tensor, facts: Tensor, known: Tensor) -> Iterator[_Job]:
    stored = torch.stack([known[:, 0], schema.attribute_relations[known[:, 1]]], dim=1)
    index = AnswerIndex(stored, TAIL, schema.places_of(known), schema.num_entities)
    attributes, counts = facts[:, 1].unique_consecutive(return_counts=True)
    groups = zip(
        attributes.tolist(), triples.split(counts.tolist()), schema.places_of(facts).split(counts.tolist()), strict=True
    )
    for attribute, rows, answers in groups:
        subset = "multi" if schema.multi_valued[attribute] else "single"
        labels = {"task": "attribute", "subset": subset, "attribute": schema.names[attribute]}
        yield _Job(labels, rows, TAIL, schema.domain(attribute), answers, index)
