"""KR-EAR and KGE-EAV: a link score and an attribute score over the same entity vectors."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from class_resolver import OptionalKwargs
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import require, require_counts, unknown_name
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.schema import AttributeHint, Schema
from ..kernels.segments import SameLists, Segments
from ..memory import require_memory
from .aids import VALUE_NEGATIVES
from .attributes import AttributeSpace, value_cross_entropy
from .base import TOO_LARGE, QueryModel
from .correlations import AttributeCorrelations, RelationCorrelations
from .holders import HolderScores
from .interactions import KGEEAVInteraction, KREARInteraction, distance, link_resolver
from .matrices import initialised
from .side_losses import ScoredRows

#: The trainable score of a value outside its attribute's domain. Losses over all entities need it finite.
_FLOOR = -1e3
#: Under PyKEEN's loops, a step learns from at most so many attribute facts of its own, each among so many values.
_MAX_SIDE_FACTS = 1024
_MAX_SIDE_VALUES = 256


class EAVModel(QueryModel):
    """Sends each row to the link score or to the attribute score. An attribute's inverse shares its score."""

    knows_attributes = True
    attribute_interaction: ClassVar[type[KREARInteraction]]
    default_link_bias: ClassVar[float]
    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 64, "high": 256, "q": 64},
        "value_dim": {"type": int, "low": 32, "high": 128, "q": 32},
        "scoring_fct_norm": {"type": int, "low": 1, "high": 2},
        "scale": {"type": float, "low": 0.5, "high": 8.0, "log": True},
        "constraint_weight": {"type": float, "low": 1e-3, "high": 1.0, "log": True},
        "cubic_weight": {"type": float, "low": 1e-4, "high": 5e-2, "log": True},
        "aids": {"type": bool},
    }

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        attributes: AttributeHint = None,
        embedding_dim: int = 100,
        value_dim: int | None = None,
        link_interaction: str = "TransE",
        link_interaction_kwargs: OptionalKwargs = None,
        scoring_fct_norm: int = 1,
        power_norm: bool = False,
        scale: float = 1.0,
        link_bias: float | None = None,
        attribute_bias: float = 7.0,
        constraint_weight: float = 0.1,
        cubic_weight: float = 0.0,
        attribute_correlations: bool = False,
        relation_correlations: bool = False,
        **kwargs: Any,
    ) -> None:
        """Make the model. The defaults are the paper's.

        :param triples_factory: the training facts.
        :param attributes: the relations that are attributes, or ``"auto"``. None takes those that the dataset declares.
        :param embedding_dim: the dimension of entities and relations.
        :param value_dim: the dimension of values. None means ``embedding_dim``.
        :param link_interaction: ``"TransE"``, ``"TransR"``, ``"CrossE"``, ``"Affine"``, or a
            :class:`LinkInteraction` class.
        :param link_interaction_kwargs: its arguments.
        :param scoring_fct_norm: 1 or 2, for links and attributes alike.
        :param power_norm: square the L2 distances, as KR-EAR's code does.
        :param scale: multiplies the distances.
        :param link_bias: b1. None means the paper's.
        :param attribute_bias: b2.
        :param constraint_weight: the weight of the hinges that hold vectors in the unit ball.
        :param cubic_weight: the weight of the N3 penalty on the vectors of each link.
        :param attribute_correlations: add the papers' AC to the score of values.
        :param relation_correlations: add KR-EAR's CRA to the score of relations.
        :param kwargs: ``aids``, ``step_scale``, ``pool_size``, ``finite_scores``, ``regularizer`` and
            ``entity_initializer``, as :class:`QueryModel` takes them, and those of PyKEEN's ``Model``.
        """
        value_dim = embedding_dim if value_dim is None else value_dim
        require_counts(embedding_dim=embedding_dim, value_dim=value_dim)
        try:
            link_class = link_resolver.lookup(link_interaction)
        except KeyError, TypeError:
            raise unknown_name("link_interaction", link_interaction, ["TransE", "TransR", "CrossE", "Affine"]) from None
        metric = (scoring_fct_norm, power_norm, scale)
        comparison = distance(*metric, self.default_link_bias if link_bias is None else link_bias)
        schema = Schema.from_factory(triples_factory, attributes)
        correlated = attribute_correlations or relation_correlations
        require(schema.num_pairs > 0 or not correlated, "attributes", attributes, "named for correlations to use")
        require_memory(4 * value_dim * (schema.num_attributes * embedding_dim + schema.num_entities), *TOO_LARGE)
        super().__init__(
            triples_factory=triples_factory,
            schema=schema,
            interaction=link_class.for_model(embedding_dim, comparison, **(link_interaction_kwargs or {})),
            embedding_dim=embedding_dim,
            constraint_weight=constraint_weight,
            cubic_weight=cubic_weight,
            **kwargs,
        )
        if schema.num_attributes:
            interaction = self.attribute_interaction(*metric, attribute_bias)
            space = AttributeSpace(interaction, schema, embedding_dim, value_dim, constraint_weight)
            self.attribute_space = initialised(space)
        self._holder_scores = HolderScores(self.graph)
        self.attribute_correlations = None
        if attribute_correlations:
            self.attribute_correlations = initialised(AttributeCorrelations(self.graph, value_dim))
        self.relation_correlations = RelationCorrelations(self.graph) if relation_correlations else None

    def vector_weights(self) -> list[Tensor]:
        weights = super().vector_weights()
        if self.schema.num_attributes:
            weights += [self.attribute_space.values.weight, self.attribute_space.offsets.weight]
        return weights

    # Losses beside that of the scores

    def correlation_loss(self, num_facts: int) -> Tensor | float:
        if self.attribute_correlations is None or not num_facts or not len(self.graph.facts):
            return 0.0
        return self.attribute_correlations.loss(num_facts)

    def _side_loss(self, noted: list[ScoredRows]) -> Tensor | float:
        """Random attribute facts stand in for the scored ones, most of which are negatives outside their domain.

        Such negatives teach nothing about values, so under the sLCWA loop these facts also get a softmax loss.
        """
        links = [ScoredRows(rows[self._decode(rows[:, RELATION])[0] < 0], column) for rows, column in noted]
        num_rows = sum(len(rows) for rows, _ in noted)
        link_share = sum(len(rows) for rows, _ in links) / num_rows
        loss = link_share * super()._side_loss(links)
        count = min(round((1 - link_share) * num_rows), _MAX_SIDE_FACTS)
        if not count or not len(self.graph.facts):
            return loss
        facts = self.graph.facts[torch.randint(len(self.graph.facts), (count,))]
        queries = self.attribute_space.queries(self.link_space().entities, facts[:, 0], facts[:, 1])
        of_facts = (1 - link_share) * self.attribute_space.penalty(queries, facts[:, 2]) + self.correlation_loss(count)
        if any(column is None for _, column in noted):
            score = functools.partial(self.attribute_space.score, queries)
            of_facts = of_facts + value_cross_entropy(self.graph, facts, score, _MAX_SIDE_VALUES)
        return loss + of_facts / count

    def _pool_loss(self, rows: Tensor) -> Tensor | float:
        is_link = self._decode(rows[:, RELATION])[0] < 0
        loss = super()._pool_loss(rows[is_link])
        facts = self._as_facts(rows[~is_link])
        if len(facts):
            facts[:, TAIL] = self.schema.pairs_of(facts[:, RELATION], facts[:, TAIL:])[:, 0]
            facts = facts[self.graph.value_index.known_for(facts).contains(self.schema.places_of(facts))]
        if not len(facts):
            return loss
        queries = self.attribute_space.queries(self.link_space().entities, facts[:, 0], facts[:, 1])
        score = functools.partial(self.attribute_space.score, queries)
        loss = loss + value_cross_entropy(self.graph, facts, score, VALUE_NEGATIVES)
        return loss + self.attribute_space.penalty(queries, facts[:, 2]) + self.correlation_loss(len(facts))

    # Attribute facts

    def score_pairs(self, entities: Tensor, attributes: Tensor, pairs: Segments) -> Tensor:
        """Score ``(b,)`` entities and attributes, each against its list of pairs, without the correlations."""
        queries = self.attribute_space.queries(self.link_space().entities, entities, attributes)
        return self.attribute_space.score(queries, pairs)

    def _nothing(self, *shape: int) -> Tensor:
        return self.link_space().entities.weight.new_full(shape, -torch.inf)

    def _score_values(self, entities: Tensor, attributes: Tensor, values: Tensor | None) -> Tensor:
        """Score ``(k,)`` or ``(b, k)`` entity ids as values, or all of them."""
        if values is not None and values.ndim == 1 and len(entities):
            shared = self.schema.pairs_of(attributes[:1], values.unsqueeze(0))[0]
            if (attributes == attributes[0]).all() and (shared >= 0).all():
                scores = self.score_pairs(entities, attributes, SameLists.of(shared, len(entities)))
                return scores.view(len(entities), len(values))
        scores = self._nothing(len(entities), self.num_entities if values is None else values.shape[-1])
        pairs, places = self._pairs_among(attributes, values)
        scores[places] = self.score_pairs(entities, attributes, pairs)
        return scores

    def _pairs_among(self, attributes: Tensor, values: Tensor | None) -> tuple[Segments, tuple[Tensor, ...]]:
        """List the pairs that ``(b,)`` attributes make with candidate values, and their places among the scores."""
        if values is None:
            pairs = self.schema.domains.locate(attributes)
            return pairs, (pairs.rows(), self.schema.domains.items[pairs.items])
        found = self.schema.pairs_of(attributes, values.expand(len(attributes), -1))
        return Segments.from_matrix(found).keep(found.view(-1) >= 0), (found >= 0).nonzero(as_tuple=True)

    def _score_holders(self, entities: Tensor | None, attributes: Tensor, values: Tensor) -> Tensor:
        """Score ``(k,)`` or ``(b, k)`` entities, or all, as holders of ``(b,)`` values."""
        if entities is None and not (self.training or torch.is_grad_enabled()):
            return self._score_all_holders(attributes, values)
        entities = torch.arange(self.num_entities) if entities is None else entities
        width = entities.shape[-1]
        if entities.ndim == 2:
            attributes = attributes.repeat_interleave(width)
            values = values.repeat_interleave(width)
            return self._score_values(entities.flatten(), attributes, values.unsqueeze(1)).view(entities.shape)
        scores = self._nothing(len(values), width)
        for attribute in attributes.unique():
            rows = attributes == attribute
            scores[rows] = self._score_values(entities, attribute.repeat(width), values[rows]).T
        return scores

    def _score_all_holders(self, attributes: Tensor, values: Tensor) -> Tensor:
        """Do :meth:`_score_holders` for all entities, from kept scores where there are any."""
        entities = self.link_space().entities
        self._holder_scores.follow([entities.weight, *self.attribute_space.parameters()])
        pairs = self.schema.pairs_of(attributes, values.unsqueeze(1))[:, 0]
        scores = self._nothing(len(values), self.num_entities)
        for attribute in attributes[pairs >= 0].unique().tolist():
            rows = (attributes == attribute) & (pairs >= 0)
            score = functools.partial(self.attribute_space.score_holders, entities, attribute)
            scores[rows] = self._holder_scores.of(attribute, pairs[rows], score)
        return scores

    def _decode(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the attribute of each of the model's relation ids, or -1, and whether the id is an inverse."""
        if not self.use_inverse_triples:
            return self.schema.attribute_of[relations], torch.zeros_like(relations, dtype=torch.bool)
        return self.schema.attribute_of[relations // 2], relations % 2 == 1

    def _as_facts(self, rows: Tensor) -> Tensor:
        """Return rows of attributes, or of their inverses, as (entity, attribute, value)."""
        attributes, inverse = self._decode(rows[:, RELATION])
        facts = torch.where(inverse.unsqueeze(1), rows.flip(1), rows)
        facts[:, RELATION] = attributes
        return facts

    # Rows of both kinds

    def _score_rows(self, rows: Tensor) -> Tensor:
        is_fact = self._decode(rows[:, RELATION])[0] >= 0
        if not is_fact.any():
            return super()._score_rows(rows)
        scores = self._nothing(len(rows))
        scores[~is_fact] = super()._score_rows(rows[~is_fact])
        facts = self._as_facts(rows[is_fact])
        scores[is_fact] = self._score_values(facts[:, HEAD], facts[:, RELATION], facts[:, TAIL:])[:, 0]
        return scores

    def _score_column(self, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        if column == RELATION:
            return self._score_relations(rows, ids)
        attributes, inverse = self._decode(rows[:, RELATION])
        anchors = rows[:, TAIL - column]
        is_link = attributes < 0
        asks_value = ~is_link & (inverse == (column == HEAD))

        def score_kind(kind: Tensor) -> Tensor:
            own = ids[kind] if ids is not None and ids.ndim == 2 else ids
            if asks_value[kind].any():
                return self._score_values(anchors[kind], attributes[kind], own)
            if is_link[kind].all():
                return super(EAVModel, self)._score_column(rows[kind], column, own)
            return self._score_holders(own, attributes[kind], anchors[kind])

        kinds = [kind for kind in (is_link, asks_value, ~is_link & ~asks_value) if kind.any()] or [is_link]
        if len(kinds) == 1:
            return score_kind(kinds[0])
        scores = self._nothing(len(rows), self.num_entities if ids is None else ids.shape[-1])
        for kind in kinds:
            scores[kind] = score_kind(kind)
        return scores

    def _score_relations(self, rows: Tensor, ids: Tensor | None) -> Tensor:
        ids = torch.arange(self.num_relations) if ids is None else ids
        relations = ids.expand(len(rows), -1)
        is_attribute = self._decode(relations)[0] >= 0
        columns = (~is_attribute).any(dim=0)
        if columns.all() and not is_attribute.any():
            return super()._score_column(rows, RELATION, ids)
        scores = self._nothing(*relations.shape)
        if columns.any():
            scores[:, columns] = super()._score_column(rows, RELATION, ids[..., columns])
        scores.masked_fill_(is_attribute.to(scores.device), -torch.inf)
        places = is_attribute.nonzero()
        facts = self._as_facts(_filled_in(rows, RELATION, relations, places))
        inside = self.schema.pairs_of(facts[:, RELATION], facts[:, TAIL:])[:, 0] >= 0
        facts = facts[inside]
        scores[tuple(places[inside].T)] = self._score_values(facts[:, HEAD], facts[:, RELATION], facts[:, TAIL:])[:, 0]
        return scores

    def _finite(self, scores: Tensor) -> Tensor:
        return scores.masked_fill(scores.isneginf(), _FLOOR) if self.schema.num_attributes else scores

    def _for_ranking(self, scores: Tensor, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        if not self.schema.num_attributes:
            return scores
        candidates = (torch.arange(scores.shape[1]) if ids is None else ids).expand(len(rows), -1)
        if column == RELATION:
            # Two entities are joined by links alone, and an entity and a mere value by attributes alone.
            is_attribute = self._decode(candidates)[0] >= 0
            if self.relation_correlations is not None:
                correlated = self.relation_correlations.adjust(scores, rows, candidates)
                scores = scores.where(is_attribute.to(scores.device), correlated)
            between_entities = self.schema.is_linkable[rows[:, ::2]].all(dim=1, keepdim=True)
            scores = scores.masked_fill((is_attribute == between_entities).to(scores.device), -torch.inf)
        else:
            attributes, inverse = self._decode(rows[:, RELATION : RELATION + 1])
            is_attribute = attributes >= 0
            asks_entity = ~is_attribute | (inverse != (column == HEAD))
            if ids is None and asks_entity.all():  # This spares a mask as large as the scores.
                scores = scores.index_fill_(1, self.schema.only_values.to(scores.device), -torch.inf)
            elif asks_entity.any():
                barred = asks_entity & ~self.schema.is_linkable[candidates]
                scores = scores.masked_fill(barred.to(scores.device), -torch.inf)
        if self.attribute_correlations is not None and is_attribute.any():
            places = (is_attribute & scores.isfinite().cpu()).nonzero()
            entities, attributes, values = self._as_facts(_filled_in(rows, column, candidates, places)).T
            pairs = Segments.from_matrix(self.schema.pairs_of(attributes, values.unsqueeze(1)))
            cells = tuple(places.T)
            scores[cells] = self.attribute_correlations.adjust(scores[cells], entities, attributes, pairs)
        return scores


def _filled_in(rows: Tensor, column: int, candidates: Tensor, places: Tensor) -> Tensor:
    """Return the triples that stand at ``(n, 2)`` places among the ``(b, k)`` candidates of some rows."""
    triples = rows[places[:, 0]]
    triples[:, column] = candidates[places[:, 0], places[:, 1]]
    return triples


class KREAR(EAVModel):
    """KR-EAR: links by TransE, TransR or CrossE, and attribute facts by :class:`KREARInteraction`.

    >>> eav.KREAR(triples_factory=dataset.training, embedding_dim=16, link_interaction="TransR").knows_attributes
    True

    ---
    name: KR-EAR
    citation:
        author: Lin
        year: 2016
        link: https://github.com/thunlp/KR-EAR
    """

    attribute_interaction = KREARInteraction
    default_link_bias = 7.0


class KGEEAV(EAVModel):
    """KGE-EAV: KR-EAR with a hyperplane for each entity, onto which values are projected (:class:`KGEEAVInteraction`).

    The paper prints b2 = -7, which would cap every probability at 0.001. The default here is +7.

    >>> model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=16)
    >>> model.predict_hrt(dataset.testing.mapped_triples[:3]).shape
    torch.Size([3, 1])

    ---
    name: KGE-EAV
    citation:
        author: Lyu
        year: n.d.
        link: docs/models.md
    """

    attribute_interaction = KGEEAVInteraction
    default_link_bias = 10.0
