"""KR-EAR and KGE-EAV: a link score and an attribute score over the same entity vectors."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from class_resolver import OptionalKwargs
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn

from ..errors import require, require_counts, unknown_name
from ..graph.schema import AttributeHint, Schema
from ..kernels.segments import SameLists, Segments
from ..memory import require_memory
from .attributes import AttributeSpace, value_cross_entropy
from .base import TOO_LARGE, QueryModel
from .correlations import AttributeCorrelations, RelationCorrelations
from .interactions import KGEEAVInteraction, KREARInteraction, distance, link_resolver
from .learned_values import LearnedValues
from .links import HEAD, RELATION, TAIL
from .tables import initialised

#: The trainable score of a value outside its attribute's domain. Losses over all entities need it finite.
_FLOOR = -1e3


class EAVModel(QueryModel):
    """Sends each row to the link score or to the attribute score. An attribute's inverse shares its score."""

    attribute_interaction: ClassVar[type[KREARInteraction]]
    default_link_bias: ClassVar[float]
    _owed_facts = 0
    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 64, "high": 256, "q": 64},
        "value_dim": {"type": int, "low": 32, "high": 128, "q": 32},
        "scoring_fct_norm": {"type": int, "low": 1, "high": 2},
        "scale": {"type": float, "low": 0.5, "high": 8.0, "log": True},
        "constraint_weight": {"type": float, "low": 1e-3, "high": 1.0, "log": True},
        "cubic_weight": {"type": float, "low": 1e-4, "high": 5e-2, "log": True},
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
        learned_correlations: bool = False,
        **kwargs: Any,
    ) -> None:
        """Make the model. The defaults are the paper's. Other arguments go to :class:`QueryModel`.

        :param attributes: the relations that are attributes, or ``"auto"``. None takes those that the dataset declares.
        :param value_dim: the dimension of values. None means ``embedding_dim``.
        :param link_interaction: ``"TransE"``, ``"TransR"``, ``"CrossE"``, ``"Affine"``, or a
            :class:`LinkInteraction` class.
        :param scoring_fct_norm: 1 or 2, for links and attributes alike.
        :param power_norm: square the L2 distances, as KR-EAR's code does.
        :param scale: multiplies the distances.
        :param link_bias: b1. None means the paper's.
        :param attribute_bias: b2.
        :param attribute_correlations: add the papers' AC to the final score of values.
        :param relation_correlations: add KR-EAR's CRA to the final score of relations.
        :param learned_correlations: add our :class:`LearnedValues` and :class:`LearnedRelations` to the final scores.
        """
        value_dim = embedding_dim if value_dim is None else value_dim
        require_counts(embedding_dim=embedding_dim, value_dim=value_dim)
        try:
            link_class = link_resolver.lookup(link_interaction)
        except (KeyError, TypeError):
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
            learned_correlations=learned_correlations,
            **kwargs,
        )
        if schema.num_attributes:
            interaction = self.attribute_interaction(*metric, attribute_bias)
            space = AttributeSpace(interaction, schema, embedding_dim, value_dim, constraint_weight)
            self.attribute_space = initialised(space)
        #: Each has ``loss(size)`` and ``adjust(scores, entities, attributes, pairs)``.
        self.value_correlations: Any = nn.ModuleList()
        if learned_correlations and len(self.graph.facts):
            self.value_correlations.append(LearnedValues(self.graph))
        if attribute_correlations:
            self.value_correlations.append(AttributeCorrelations(self.graph, value_dim))
        self.relation_correlations = RelationCorrelations(self.graph) if relation_correlations else None
        initialised(self.value_correlations)

    @property
    def learned_values(self) -> LearnedValues | None:
        """The network, if the model has one."""
        return next((part for part in self.value_correlations if isinstance(part, LearnedValues)), None)

    def correlation_loss(self, num_links: int, num_facts: int) -> Tensor | float:
        parts = self.value_correlations if num_facts and len(self.graph.facts) else ()
        return super().correlation_loss(num_links, num_facts) + sum(part.loss(num_facts) for part in parts)

    def collect_regularization_term(self) -> Tensor | float:  # type: ignore[override]
        """Add a softmax loss on random attribute facts, as many as the sLCWA loop has scored.

        That loop's uniform negatives are almost never values of the attribute, and teach nothing about them.
        """
        term, count, self._owed_facts = super().collect_regularization_term(), min(self._owed_facts, 1024), 0
        if not count or not len(self.graph.facts):
            return term
        facts = self.graph.facts[torch.randint(len(self.graph.facts), (count,))]
        queries = self.attribute_space.queries(self.link_space().entities, facts[:, 0], facts[:, 1])
        score = functools.partial(self.attribute_space.score, queries)
        return term + value_cross_entropy(self.graph, facts, score, 256) / count

    # Attribute facts

    def score_pairs(self, entities: Tensor, attributes: Tensor, pairs: Segments, final: bool) -> Tensor:
        """Score ``(b,)`` entities and attributes, each against its list of pairs."""
        queries = self.attribute_space.queries(self.link_space().entities, entities, attributes)
        scores = self.attribute_space.score(queries, pairs)
        if self._is_learning:
            single = pairs.items[pairs.spread(pairs.lengths == 1)]
            self._penalties.append((self.attribute_space.penalty(queries, single), len(entities)))
        if final:
            for correlations in self.value_correlations:
                scores = correlations.adjust(scores, entities, attributes, pairs)
            if self.path_evidence is not None:
                scores = scores + self.path_evidence.for_pairs(entities, attributes, pairs).to(scores)
        return scores

    def _filled(self, final: bool, *shape: int) -> Tensor:
        return self.link_space().entities.weight.new_full(shape, -torch.inf if final else _FLOOR)

    def _score_values(self, entities: Tensor, attributes: Tensor, values: Tensor | None, final: bool) -> Tensor:
        """Score ``(k,)`` or ``(b, k)`` entity ids as values, or all of them."""
        if values is not None and values.ndim == 1 and len(entities):
            shared = self.schema.pairs_of(attributes[:1], values.unsqueeze(0))[0]
            if (attributes == attributes[0]).all() and (shared >= 0).all():
                scores = self.score_pairs(entities, attributes, SameLists.of(shared, len(entities)), final)
                return scores.view(len(entities), len(values))
        if values is None:
            scores = self._filled(final, len(entities), self.num_entities)
            pairs = self.schema.domains.locate(attributes)
            places: tuple[Tensor, ...] = (pairs.rows(), self.schema.domains.items[pairs.items])
        else:
            values = values.expand(len(entities), -1)
            found = self.schema.pairs_of(attributes, values)
            scores, pairs = self._filled(final, *values.shape), Segments.from_matrix(found).keep(found.view(-1) >= 0)
            places = (found >= 0).nonzero(as_tuple=True)
        scores[places] = self.score_pairs(entities, attributes, pairs, final)
        return scores

    def _score_holders(self, entities: Tensor | None, attributes: Tensor, values: Tensor, final: bool) -> Tensor:
        """Score ``(k,)`` or ``(b, k)`` entities, or all, as holders of ``(b,)`` values."""
        entities = torch.arange(self.num_entities) if entities is None else entities
        width = entities.shape[-1]
        if entities.ndim == 2:
            attributes, values = attributes.repeat_interleave(width), values.repeat_interleave(width)
            return self._score_values(entities.flatten(), attributes, values.unsqueeze(1), final).view(entities.shape)
        scores = self._filled(final, len(values), width)
        for attribute in attributes.unique():
            rows = attributes == attribute
            scores[rows] = self._score_values(entities, attribute.repeat(width), values[rows], final).T
        return scores

    def _decode(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the attribute of each of the model's relation ids, or -1, and whether the id is an inverse."""
        if not self.use_inverse_triples:
            return self.schema.attribute_of[relations], torch.zeros_like(relations, dtype=torch.bool)
        return self.schema.attribute_of[relations // 2], relations % 2 == 1

    # Rows of both kinds

    def _score_rows(self, rows: Tensor) -> Tensor:
        attributes, inverse = self._decode(rows[:, RELATION])
        is_fact = attributes >= 0
        if not is_fact.any():
            return super()._score_rows(rows)
        scores = self._filled(False, len(rows))
        scores[~is_fact] = super()._score_rows(rows[~is_fact])
        facts = torch.where(inverse.unsqueeze(1), rows.flip(1), rows)[is_fact]
        facts[:, RELATION] = attributes[is_fact]
        self._owed_facts += len(facts) * self._is_learning
        scores[is_fact] = self._score_values(facts[:, HEAD], facts[:, RELATION], facts[:, TAIL:], False)[:, 0]
        return scores

    def _score_column(self, rows: Tensor, column: int, ids: Tensor | None, final: bool) -> Tensor:
        if column == RELATION:
            return self._score_relations(rows, ids, final)
        attributes, inverse = self._decode(rows[:, RELATION])
        anchors, is_link = rows[:, TAIL - column], attributes < 0
        asks_value = ~is_link & (inverse == (column == HEAD))

        def score_kind(kind: Tensor) -> Tensor:
            own = ids[kind] if ids is not None and ids.ndim == 2 else ids
            if asks_value[kind].any():
                return self._score_values(anchors[kind], attributes[kind], own, final)
            if is_link[kind].all():
                scores = super(EAVModel, self)._score_column(rows[kind], column, own, final)
            else:
                scores = self._score_holders(own, attributes[kind], anchors[kind], final)
            if not final:
                return scores
            if own is None:
                return scores.index_fill_(1, self.schema.only_values.to(scores.device), -torch.inf)
            return scores.masked_fill(~self.schema.is_linkable[own].to(scores.device), -torch.inf)

        kinds = [kind for kind in (is_link, asks_value, ~is_link & ~asks_value) if kind.any()] or [is_link]
        if len(kinds) == 1:
            return score_kind(kinds[0])
        scores = self._filled(final, len(rows), self.num_entities if ids is None else ids.shape[-1])
        for kind in kinds:
            scores[kind] = score_kind(kind)
        return scores

    def _score_relations(self, rows: Tensor, ids: Tensor | None, final: bool) -> Tensor:
        """Finally, two entities are joined by links alone, and an entity and a mere value by attributes alone."""
        ids = torch.arange(self.num_relations) if ids is None else ids
        relations = ids.expand(len(rows), -1)
        attributes, inverse = self._decode(relations)
        scores = self._filled(final, *relations.shape)
        columns = (attributes < 0).any(dim=0)
        if columns.any():
            links = super()._score_column(rows, RELATION, ids[..., columns], final)
            if final and self.relation_correlations is not None:
                links = self.relation_correlations.adjust(links, rows, relations[:, columns])
            scores[:, columns] = links
        between_entities = self.schema.is_linkable[rows[:, ::2]].all(dim=1, keepdim=True)
        wanted = (attributes >= 0) & ~(between_entities & final)
        scores.masked_fill_(((attributes >= 0) | (~between_entities & final)).to(scores.device), self._filled(final))
        if wanted.any():
            ends = rows[wanted.nonzero()[:, 0], ::2]
            ends = torch.where(inverse[wanted].unsqueeze(1), ends.flip(1), ends)
            inside = self.schema.pairs_of(attributes[wanted], ends[:, 1:])[:, 0] >= 0
            places = tuple(wanted.nonzero()[inside].T)
            scores[places] = self._score_values(ends[inside, 0], attributes[places], ends[inside, 1:], final)[:, 0]
        return scores


class KREAR(EAVModel):
    """KR-EAR: links by TransE, TransR or CrossE, and attribute facts by :class:`KREARInteraction`.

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
    """

    attribute_interaction = KGEEAVInteraction
    default_link_bias = 10.0
