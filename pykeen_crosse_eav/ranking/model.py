"""The PyKEEN model that gives the final scores."""

from typing import Any

import torch
from pykeen.models import Model
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from ..errors import InputError
from ..graph.queries import HEAD, RELATION, TAIL, Queries, batches_of
from ..models.base import SchemaModel, as_rows, require_transductive, sigmoid_of_candidates
from .ranker import Ranker

#: What is read from the embedding, for code that takes a model's vectors or settings.
_OF_EMBEDDING = ("entity_representations", "relation_representations", "interaction", "arguments")
#: The scores of all entities for the latest attributes are kept, up to so many numbers.
_MAX_KEPT_SCORES = 2**26


class RankedModel(SchemaModel, Model):
    """An embedding, and the evidence that is weighed with it. It predicts, and does not train.

    A query's candidates are always scored together, so a score depends on nothing else that is asked. A link is
    scored as an answer to its tail's query, but for ``predict_h`` and ``predict_r``. What is no candidate scores -inf.
    """

    def __init__(self, ranker: Ranker, cross_fitted: bool = False, predict_with_sigmoid: bool = False) -> None:
        """``cross_fitted`` makes the model that may be asked for the facts that its combiners were fitted on."""
        graph, embedding, _ = ranker.knowledge
        sizes = KGInfo(embedding.num_entities, embedding.num_real_relations, embedding.use_inverse_triples)
        super().__init__(
            triples_factory=sizes,
            loss=embedding.loss,
            predict_with_sigmoid=predict_with_sigmoid,
            random_seed=NoRandomSeedNecessary,  # type: ignore[arg-type]
        )
        self.embedding = embedding
        self.ranker = ranker
        self.graph = graph
        self.schema = graph.schema
        self.knows_attributes = (
            not isinstance(embedding, SchemaModel) or embedding.knows_attributes or graph is not embedding.graph
        )
        self.cross_fitted = cross_fitted
        self._by_attribute: dict[int, Tensor] = {}
        self.eval()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.embedding, name) if name in _OF_EMBEDDING else super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_attribute": {}}

    @property
    def device(self) -> torch.device:
        """Where the embedding is."""
        return self.embedding.device

    def _reset_parameters_(self) -> None:
        raise InputError("A model with evidence cannot be trained further. Train its `embedding`, or call refit().")

    def collect_regularization_term(self) -> Any:
        return self._reset_parameters_()

    def _get_entity_len(self, *, mode: Any) -> int:
        return self.num_entities

    def score_queries(self, queries: Queries) -> Tensor:
        """Return the ``(b, n)`` final scores of a batch's candidates, on the CPU."""
        if self.training:
            self.eval()
        scores = self.ranker.score(queries, self.cross_fitted)
        return sigmoid_of_candidates(scores) if self.predict_with_sigmoid else scores

    def _answers(self, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        """Score ``(k,)`` or ``(b, k)`` ids, or all, as answers to ``(b, 3)`` rows of stored ids."""
        size = self.schema.num_relations if column == RELATION else self.num_entities
        scores = torch.empty(len(rows), size if ids is None else ids.shape[-1])
        distinct, copies = rows.unique(dim=0, return_inverse=True)
        is_done = torch.zeros(len(rows), dtype=torch.bool)
        for queries in batches_of(self.graph, distinct, column):
            own = torch.isin(copies, queries.rows).nonzero()[:, 0]
            places = torch.empty(len(distinct), dtype=torch.long)
            places[queries.rows] = torch.arange(len(queries))
            wanted = ids[own] if ids is not None and ids.ndim == 2 else ids
            scores[own] = _pick(self.score_queries(queries), places[copies[own]], queries.candidates, wanted, size)
            is_done[own] = True
        scores[~is_done] = -torch.inf
        return scores

    def _of_all_entities(self, relation: int) -> Tensor:
        """Return the entities × values scores of an attribute."""
        kept = self._by_attribute
        if (scores := kept.get(relation)) is None:
            rows = as_rows(torch.cartesian_prod(torch.arange(self.num_entities), torch.tensor([relation])), TAIL)
            scores = self._answers(rows, TAIL, self.schema.domain(int(self.schema.attribute_of[relation])))
            is_full = sum(table.numel() for table in (scores, *kept.values())) > _MAX_KEPT_SCORES
            self._by_attribute = ({} if is_full else kept) | {relation: scores}
        return scores

    def _holders(self, relation: int, values: Tensor) -> Tensor:
        """Score all entities as holders of ``(b,)`` values: each gets the score that the value has among its own."""
        domain = self.schema.domain(int(self.schema.attribute_of[relation]))
        if len(domain) * self.num_entities > _MAX_KEPT_SCORES:
            rows = as_rows(torch.cartesian_prod(torch.arange(self.num_entities), torch.tensor([relation])), TAIL)
            scores = self._answers(rows, TAIL, values)
        else:
            scores = _pick(self._of_all_entities(relation), torch.arange(self.num_entities), domain, values, 0)
        return scores.T.index_fill(1, self.schema.only_values, -torch.inf)

    def _entities(self, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        asks_holder = (self.schema.attribute_of[rows[:, RELATION]] >= 0) & (column == HEAD)
        if not asks_holder.any():
            return self._answers(rows, column, ids)
        scores = torch.empty(len(rows), self.num_entities)
        scores[~asks_holder] = self._answers(rows[~asks_holder], column, None)
        for relation in rows[asks_holder, RELATION].unique().tolist():
            own = rows[:, RELATION] == relation
            scores[own] = self._holders(relation, rows[own, TAIL])
        return scores if ids is None else scores.gather(1, ids.expand(len(rows), -1))

    def _relations(self, rows: Tensor) -> Tensor:
        """Score all stored relations. An entity and a mere value are joined by attributes alone."""
        scores = self._answers(rows, RELATION, None)
        to_values = (self.schema.is_linkable[rows[:, HEAD]] & ~self.schema.is_linkable[rows[:, TAIL]]).nonzero()[:, 0]
        attributes = torch.arange(self.schema.num_attributes)
        pairs = self.schema.pairs_of(attributes, rows[to_values, TAIL].expand(len(attributes), -1))
        holding, places = (pairs >= 0).nonzero(as_tuple=True)
        facts = rows[to_values[places]]
        facts[:, RELATION] = self.schema.attribute_relations[holding]
        scores[to_values[places], facts[:, RELATION]] = self._tails_of(facts)[:, 0]
        return scores

    def _tails_of(self, facts: Tensor) -> Tensor:
        return self._answers(as_rows(facts[:, :TAIL], TAIL), TAIL, facts[:, TAIL:])

    def _predict(
        self, pairs: Tensor, column: int, ids: Tensor | None, mode: Any = None, slice_size: int | None = None
    ) -> Tensor:
        """Slices are never needed: queries are scored in batches of a bounded size."""
        require_transductive(mode)
        rows = as_rows(pairs, column)
        ids = None if ids is None else ids.cpu().long()
        if column != RELATION:
            return self._entities(rows, column, ids).to(self.device)
        scores = self._relations(rows)
        if self.use_inverse_triples:  # PyKEEN numbers these columns as the model does.
            has_inverses = ids is None or (ids % 2).any()
            backwards = self._relations(rows.flip(1)) if has_inverses else scores
            scores = torch.stack([scores, backwards], dim=2).flatten(1)
        return (scores if ids is None else scores.gather(1, ids.expand(len(rows), -1))).to(self.device)

    def predict_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        return self._predict(hrt_batch[:, :TAIL], TAIL, hrt_batch[:, TAIL:], mode)

    def predict_t(self, hr_batch: Tensor, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(hr_batch, TAIL, tails, **kwargs)

    def predict_h(self, rt_batch: Tensor, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(rt_batch, HEAD, heads, **kwargs)

    def predict_r(self, ht_batch: Tensor, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(ht_batch, RELATION, relations, **kwargs)

    # ``score_*`` give the same scores, by the model's own relation ids.

    def _score(self, pairs: Tensor, column: int, ids: Tensor | None, **kwargs: Any) -> Tensor:
        if not self.use_inverse_triples:
            return self._predict(pairs, column, ids, **kwargs)
        rows = as_rows(pairs, column)
        is_inverse = rows[:, RELATION] % 2 == 1
        rows[:, RELATION] //= 2
        rows[is_inverse] = rows[is_inverse].flip(1)
        scores = torch.empty(len(rows), self.num_entities if ids is None else ids.shape[-1], device=self.device)
        for own, asked in ((~is_inverse, column), (is_inverse, TAIL - column)):
            given = rows[own, 1:] if asked == HEAD else rows[own, :TAIL]
            scores[own] = self._predict(given, asked, ids[own] if ids is not None and ids.ndim == 2 else ids, **kwargs)
        return scores

    def score_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        return self._score(hrt_batch[:, :TAIL], TAIL, hrt_batch[:, TAIL:], mode=mode)

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(hr_batch, TAIL, tails, **kwargs)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(rt_batch, HEAD, heads, **kwargs)

    def score_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(ht_batch, RELATION, relations, **kwargs)


def _pick(scores: Tensor, rows: Tensor, candidates: Tensor, ids: Tensor | None, size: int) -> Tensor:
    """Take these rows of some candidates' scores, with a column for each of the ids, or for all ``size`` of them."""
    if ids is None and len(candidates) == size:
        return scores[rows]
    if ids is None:
        return scores.new_full((len(rows), size), -torch.inf).index_copy_(1, candidates, scores[rows])
    places = torch.searchsorted(candidates, ids.contiguous()).clamp_max(len(candidates) - 1)
    return scores[rows.unsqueeze(1), places].masked_fill_(candidates[places] != ids, -torch.inf)


def embedding_of(model: Model) -> Model:
    """Return the trained model under the evidence, or a model that has none."""
    return model.embedding if isinstance(model, RankedModel) else model
