"""PyKEEN's model interface, on top of one method that scores candidates for a column of a triple."""

import inspect
from typing import Any, ClassVar, Self

import torch
from class_resolver import HintOrType, OptionalKwargs
from pykeen.losses import Loss, SoftplusLoss
from pykeen.models import ERModel
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import require, require_counts, require_numbers, unknown_name
from ..graph.graph import Graph
from ..graph.schema import Schema
from ..memory import require_memory
from .evidence import PathEvidence
from .interactions import LinkInteraction
from .learned_relations import LearnedRelations
from .links import HEAD, RELATION, TAIL, LinkBatch, LinkSpace
from .tables import Table, initialised

TOO_LARGE = ("The model", "Lower embedding_dim or value_dim.")
_OF_TRAINING = {"triples_factory", "random_seed", "loss", "loss_kwargs", "regularizer", "regularizer_kwargs"}
_OF_TRAINING |= {"entity_initializer", "entity_initializer_kwargs"}


class QueryModel(ERModel):
    """A model whose link score is a :class:`LinkInteraction`.

    ``score_*`` give the trainable score, which is always finite. ``predict_*`` give the final one: they add what the
    model has counted or learned beside it, and give minus infinity to whatever is no candidate.
    """

    loss_default: ClassVar[type[Loss]] = SoftplusLoss
    loss_default_kwargs: ClassVar[dict[str, Any]] = {}
    interaction: LinkInteraction
    #: The arguments that make the model again, but for its facts.
    arguments: dict[str, Any]

    def __new__(cls, **kwargs: Any) -> Self:
        """Note the arguments, and name any that the model does not take."""
        for name in kwargs.keys() - (known := cls.argument_names() | _OF_TRAINING):
            raise unknown_name(f"argument of {cls.__name__}", name, known)
        model = super().__new__(cls)
        model.arguments = {name: value for name, value in kwargs.items() if name not in _OF_TRAINING}
        return model

    @classmethod
    def argument_names(cls) -> set[str]:
        """Return the arguments that describe the model, and not its facts or its training."""
        own = (base for base in cls.__mro__ if issubclass(base, QueryModel))
        names = {name for base in own for name in inspect.signature(base.__init__).parameters}
        return names - {"self", "kwargs", "schema", "interaction"} - _OF_TRAINING | {"predict_with_sigmoid"}

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        schema: Schema,
        interaction: LinkInteraction,
        embedding_dim: int,
        constraint_weight: float = 0.0,
        cubic_weight: float = 0.0,
        path_weight: float = 0.0,
        learned_correlations: bool = False,
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        entity_initializer: Any = None,
        entity_initializer_kwargs: OptionalKwargs = None,
        **kwargs: Any,
    ) -> None:
        """Make the model.

        :param constraint_weight: the weight of the hinges that hold vectors in the unit ball.
        :param cubic_weight: the weight of the sum of ``|x| ** 3`` over the vectors of each link.
        :param path_weight: the weight of :class:`PathEvidence` in the final scores. 1 suits a softmax.
        :param learned_correlations: add our :class:`LearnedRelations` to the final score of relations.
        :param regularizer: a PyKEEN regularizer for the entity and relation vectors of each batch.
        :param entity_initializer: one of PyKEEN's, in place of the interaction's own.
        """
        require_counts(embedding_dim=embedding_dim)
        require_numbers(constraint_weight=constraint_weight, cubic_weight=cubic_weight, path_weight=path_weight)
        per_relation = sum(embedding_dim ** len(shape) for shape in interaction.relation_shape)
        require_memory(
            4 * (schema.num_entities * embedding_dim + triples_factory.num_relations * per_relation), *TOO_LARGE
        )
        graph = Graph(triples_factory, schema)
        shared = {
            "regularizer": None if regularizer is None else regularizer_resolver.make(regularizer, regularizer_kwargs)
        }
        relations = zip(interaction.relation_shape, interaction.relation_initializers, strict=False)
        super().__init__(
            triples_factory=triples_factory,
            interaction=interaction,
            entity_representations=Table,
            entity_representations_kwargs={
                "shape": embedding_dim,
                "initializer": entity_initializer or interaction.entity_initializer,
                "initializer_kwargs": entity_initializer_kwargs,
                **shared,
            },
            relation_representations=[Table] * len(interaction.relation_shape),
            relation_representations_kwargs=[
                {"shape": (embedding_dim,) * len(shape), "initializer": initializer, **shared}
                for shape, initializer in relations
            ],
            **kwargs,
        )
        self.schema, self.graph = schema, graph
        self.constraint_weight, self.cubic_weight = constraint_weight, cubic_weight
        self.path_evidence = PathEvidence(graph, path_weight) if path_weight else None
        self.learned_relations = None
        if learned_correlations and len(graph.links) and len(schema.link_relations) > 1:
            self.learned_relations = initialised(LearnedRelations(graph))
        self._penalties: list[tuple[Tensor | float, int]] = []

    @property
    def device(self) -> torch.device:
        """Where the weights are. PyKEEN asks every one of them, at each prediction."""
        return self.entity_representations[0].device

    def _evaluating(self) -> Self:
        return self.eval() if self.training else self

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in sorted(self.arguments.items()))

    def link_space(self, warm_start: bool = False) -> LinkSpace:
        """Return the link score with its tables, or for a warm start the simpler one that it starts as."""
        interaction = self.interaction
        if warm_start and interaction.starts_as is not None:
            interaction = interaction.starts_as(interaction.comparison)
        relations: Any = list(self.relation_representations)[: len(interaction.relation_shape)]
        entities: Any = self.entity_representations[0]
        return LinkSpace(interaction, entities, relations, self.constraint_weight, self.cubic_weight)

    # Training under PyKEEN's own loops

    @property
    def _is_learning(self) -> bool:
        return self.training and torch.is_grad_enabled()

    def correlation_loss(self, num_links: int, num_facts: int) -> Tensor | float:
        """Return the summed loss of the parts that learn beside the embeddings, for a batch of so many rows."""
        return self.learned_relations.loss(num_links) if num_links and self.learned_relations is not None else 0.0

    def collect_regularization_term(self) -> Tensor | float:  # type: ignore[override]
        """Return what PyKEEN's loops add to their loss: the penalties and the correlations' loss, per scored row."""
        term = super().collect_regularization_term()
        if self._penalties:
            penalties, sizes = zip(*self._penalties, strict=True)
            self._penalties.clear()
            term = term + (sum(penalties) + self.correlation_loss(max(sizes), max(sizes))) / max(1, sum(sizes))
        return term

    # Scoring. Rows are (b, 3) ids on the CPU, with the model's own relation ids.

    def _score_rows(self, rows: Tensor) -> Tensor:
        """Score the rows themselves: ``(b,)``."""
        batch = LinkBatch(self.link_space(), rows)
        return self._noting_penalty(batch, batch.score())

    def _score_column(self, rows: Tensor, column: int, ids: Tensor | None, final: bool) -> Tensor:
        """Score all candidates for a column, or ``(k,)`` or ``(b, k)`` of them: ``(b, k)``."""
        batch = LinkBatch(self.link_space(), rows, unread=column)
        shared = ids is None or ids.ndim == 1
        scores = (batch.score_shared if shared else batch.score_own)(column, ids)  # type: ignore[arg-type]
        if final and column == RELATION and self.learned_relations is not None:
            relations = torch.arange(self.num_relations) if ids is None else ids
            scores = self.learned_relations.adjust(scores, rows, relations.expand(len(rows), -1))
        if final and column != RELATION and self.path_evidence is not None:
            labels = rows[:, RELATION] * (1 if self.use_inverse_triples else 2) ^ (column == HEAD)
            scores = scores.add_(self.path_evidence.for_entities(rows[:, TAIL - column], labels, ids).to(scores))
        return self._noting_penalty(batch, scores)

    def _noting_penalty(self, batch: LinkBatch, scores: Tensor) -> Tensor:
        if self._is_learning:
            self._penalties.append((batch.penalty(), len(scores)))
        return scores

    def _score(
        self, pairs: Tensor, column: int, ids: Tensor | None, *, final: bool = False, mode: Any = None,
        slice_size: int | None = None,
    ) -> Tensor:  # fmt: skip
        """Slices are never needed: no score here takes more than a few numbers of memory."""
        require(mode is None, "mode", mode, "None, as the model is not inductive")
        rows = torch.zeros(len(pairs), 3, dtype=torch.long)
        rows[:, [other for other in range(3) if other != column]] = pairs.cpu().long()
        scores = self._score_column(rows, column, None if ids is None else ids.cpu().long(), final)
        if final and self.predict_with_sigmoid:
            return scores.sigmoid().masked_fill(scores.isneginf(), -torch.inf)
        return scores

    def score_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        require(mode is None, "mode", mode, "None, as the model is not inductive")
        return self._score_rows(hrt_batch.cpu().long()).unsqueeze(1)

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(hr_batch, TAIL, tails, **kwargs)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(rt_batch, HEAD, heads, **kwargs)

    def score_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(ht_batch, RELATION, relations, **kwargs)

    def predict_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        return self.predict_t(hrt_batch[:, :2], tails=hrt_batch[:, 2:], mode=mode)

    def predict_t(self, hr_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._evaluating().score_t(self._prepare_batch(hr_batch, index_relation=1), final=True, **kwargs)

    def predict_h(self, rt_batch: Tensor, **kwargs: Any) -> Tensor:
        score = self._evaluating().score_h_inverse if self.use_inverse_triples else self._evaluating().score_h
        return score(self._prepare_batch(rt_batch, index_relation=0), final=True, **kwargs)

    def predict_r(self, ht_batch: Tensor, **kwargs: Any) -> Tensor:
        return self._evaluating().score_r(ht_batch, final=True, **kwargs)
