"""PyKEEN's model interface, on top of one method that scores candidates for a column of a triple."""

import inspect
import logging
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from class_resolver import HintOrType, OptionalKwargs
from pykeen.losses import Loss, SoftplusLoss
from pykeen.models import ERModel
from pykeen.regularizers import Regularizer, regularizer_resolver
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..devices import require_supported
from ..errors import InputError, require, require_counts, require_numbers, unknown_name
from ..graph.graph import Graph
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.schema import Schema
from ..memory import require_memory
from .aids import PROGRESS_KEY, Aids, is_unnamed_loss
from .interactions import LinkInteraction
from .links import LinkBatch, LinkSpace
from .matrices import EmbeddingMatrix
from .side_losses import Ledger, ScoredRows
from .spectral import spectral_vectors

logger = logging.getLogger(__name__)

TOO_LARGE = ("The model", "Lower embedding_dim or value_dim.")
_OF_WEIGHTS = {"regularizer", "regularizer_kwargs", "entity_initializer", "entity_initializer_kwargs"}
_OF_TRAINING = {"triples_factory", "random_seed", "loss", "loss_kwargs", *_OF_WEIGHTS}
#: So many evenly spaced rows stand for all in their mean penalty, which would cost more than their scores.
_MAX_PENALISED = 1024
#: Arguments of version 0.1.0 whose work the sources of evidence do.
RETIRED = ("path_weight", "learned_correlations")


def as_rows(pairs: Tensor, column: int) -> Tensor:
    """Return ``(b, 3)`` rows on the CPU, with the ``(b, 2)`` given ids around a column of zeros."""
    rows = torch.zeros(len(pairs), 3, dtype=torch.long)
    rows[:, [other for other in range(3) if other != column]] = pairs.cpu().long()
    return rows


def require_transductive(mode: Any) -> None:
    """Refuse PyKEEN's inductive modes."""
    require(mode is None, "mode", mode, "None, as the model is not inductive")


def sigmoid_of_candidates(scores: Tensor) -> Tensor:
    """Apply the sigmoid, but leave minus infinity to what is no candidate."""
    return scores.sigmoid().masked_fill(scores.isneginf(), -torch.inf)


def _settings_of(regularizer: torch.nn.Module | None) -> Any:
    """Return a regularizer's class and settings. Its ``repr`` has no weight."""
    if regularizer is None:
        return None
    settings = {name: value for name, value in vars(regularizer).items() if isinstance(value, int | float | str)}
    settings = {name: value for name, value in settings.items() if name not in ("training", "updated")}
    buffers = {name: own.tolist() for name, own in regularizer.named_buffers() if not name.endswith("_term")}
    return type(regularizer).__name__, settings | buffers, [_settings_of(part) for part in regularizer.children()]


class SchemaModel:
    """A model that holds its known facts, and gives minus infinity to what its schema makes no candidate."""

    schema: Schema
    graph: Graph
    #: False if it treats the attributes that its dataset declares as links.
    knows_attributes: bool


class QueryModel(SchemaModel, ERModel):
    """A model whose link score is a :class:`LinkInteraction`.

    ``score_*`` give the trainable score, which is always finite. ``predict_*`` give the one that the paper ranks by:
    they add its correlations, and give minus infinity to whatever is no candidate.
    """

    loss_default: ClassVar[type[Loss]] = SoftplusLoss
    loss_default_kwargs: ClassVar[dict[str, Any]] = {}
    knows_attributes = False
    interaction: LinkInteraction
    #: The arguments that make the model again, but for its facts.
    arguments: dict[str, Any]
    #: Its initializer and regularizer, which a saved model does not keep.
    training_arguments: dict[str, Any]

    def __new__(cls, **kwargs: Any) -> Self:
        """Note the arguments, and name any that the model does not take."""
        for name in kwargs.keys() & RETIRED:
            raise InputError(
                f"The model argument {name} is gone: evidence is now weighed outside the model. Remove it, and call "
                "eav.fit(dataset), or eav.Predictor.from_result(result, dataset) on the pipeline's result."
            )
        for name in kwargs.keys() - (known := cls.argument_names() | _OF_TRAINING):
            raise unknown_name(f"argument of {cls.__name__}", name, known)
        model = super().__new__(cls)
        model.arguments = {name: value for name, value in kwargs.items() if name not in _OF_TRAINING}
        model.training_arguments = {name: kwargs[name] for name in kwargs.keys() & _OF_WEIGHTS}
        return model

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Suit the annotations to ``pykeen train``, which makes an option of each, and takes no union but with None."""
        super().__init_subclass__(**kwargs)
        annotations = cls.__init__.__annotations__
        annotations.pop("kwargs", None)
        if "attributes" in annotations:
            annotations["attributes"] = str | None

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
        regularizer: HintOrType[Regularizer] = None,
        regularizer_kwargs: OptionalKwargs = None,
        entity_initializer: Any = None,
        entity_initializer_kwargs: OptionalKwargs = None,
        finite_scores: bool = False,
        aids: bool | None = None,
        step_scale: float | None = None,
        pool_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Make the model.

        :param constraint_weight: the weight of the hinges that hold vectors in the unit ball.
        :param cubic_weight: the weight of the N3 penalty, the sum of ``|x| ** 3`` over the vectors of each link.
        :param regularizer: a PyKEEN regularizer for the entity and relation vectors of each batch.
        :param regularizer_kwargs: its arguments.
        :param entity_initializer: one of PyKEEN's, in place of the interaction's own.
        :param entity_initializer_kwargs: its arguments.
        :param finite_scores: predict -1000 for what is no candidate, in place of minus infinity.
        :param aids: whether the :class:`Aids` are on. By default they are with the loss that ``pipeline`` passes when
            none is named.
        :param step_scale: with the aids, how much longer the first steps are. By default 10 to 50, by their number.
        :param pool_size: with the aids, the facts that one step learns from. By default up to 2,048.
        """
        require_counts(embedding_dim=embedding_dim)
        require_numbers(constraint_weight=constraint_weight, cubic_weight=cubic_weight)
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
            entity_representations=EmbeddingMatrix,
            entity_representations_kwargs={
                "shape": embedding_dim,
                "initializer": entity_initializer or interaction.entity_initializer,
                "initializer_kwargs": entity_initializer_kwargs,
                **shared,
            },
            relation_representations=[EmbeddingMatrix] * len(interaction.relation_shape),
            relation_representations_kwargs=[
                {"shape": (embedding_dim,) * len(shape), "initializer": initializer, **shared}
                for shape, initializer in relations
            ],
            **kwargs,
        )
        self.schema = schema
        self.graph = graph
        self.constraint_weight = constraint_weight
        self.cubic_weight = cubic_weight
        self.finite_scores = finite_scores
        is_aided = is_unnamed_loss(self.loss) if aids is None else aids
        self.aids = Aids(graph, step_scale, pool_size) if is_aided else None
        self._starts_spectral = is_aided and entity_initializer is None
        self._ledger = Ledger()
        self._has_spoken = False

    @property
    def device(self) -> torch.device:
        """Where the weights are. PyKEEN asks every one of them, at each prediction."""
        return self.entity_representations[0].device

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        super()._apply(*args, **kwargs)
        require_supported(self.device)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Each epoch starts with an empty pool, so that a resumed run equals an unbroken one."""
        self._ledger.restart()
        return super().train(mode)

    def _reset_parameters_(self) -> None:
        super()._reset_parameters_()
        if getattr(self, "_starts_spectral", False):  # PyKEEN's constructor calls this too.
            entities = self.link_space().entities.weight.detach()
            length = entities.norm(dim=1).mean().clamp_min(1)
            entities.copy_(spectral_vectors(self.graph, entities.shape[1])).mul_(length)

    def vector_weights(self) -> list[Tensor]:
        """Return the weights whose steps the aids lengthen. Matrices learn fast enough as it is."""
        space = self.link_space()
        return [matrix.weight for matrix in (space.entities, *space.relations) if len(matrix.shape) == 1]

    def post_forward_pass(self) -> None:
        super().post_forward_pass()
        self._ledger.end_backward()

    def post_parameter_update(self) -> None:
        super().post_parameter_update()
        if aids := getattr(self, "aids", None):  # PyKEEN's constructor calls this too.
            aids.lengthen_step()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self.aids is None:
            state_dict.pop(prefix + PROGRESS_KEY, None)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def announce(self, under_pykeens_loop: bool) -> None:
        """Log, once, which aids are on and which call would be faster."""
        if self._has_spoken:
            return
        self._has_spoken = True
        name = type(self).__name__
        if self.aids is not None:
            logger.warning(
                "%s trains with its aids: a start from the graph's spectrum, a softmax loss over pools of %d facts, "
                "and steps that are at first up to %g times as long. model_kwargs={'aids': False} turns them off.",
                name,
                self.aids.pool_size,
                self.aids.step_scale,
            )
        if under_pykeens_loop:
            logger.warning(
                "%s is several times as fast with training_loop='EAV', evaluator='EAV', and most accurate under "
                "pykeen_crosse_eav.fit(dataset).",
                name,
            )

    def _evaluating(self) -> Self:
        return self.eval() if self.training else self

    @property
    def regularizer_settings(self) -> Any:
        """The class and settings of the PyKEEN regularizer, or None."""
        return _settings_of(self.link_space().entities.regularizer)

    def extra_repr(self) -> str:
        """List all settings: the checksum of PyKEEN's checkpoints covers nothing else."""
        settings = self.arguments | {"regularizer": self.regularizer_settings}
        return ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))

    def link_space(self, warm_start: bool = False) -> LinkSpace:
        """Return the link score with its matrices, or for a warm start the simpler one that it starts as."""
        interaction = self.interaction
        if warm_start and interaction.starts_as is not None:
            interaction = interaction.starts_as(interaction.comparison)
        relations: Any = list(self.relation_representations)[: len(interaction.relation_shape)]
        entities: Any = self.entity_representations[0]
        return LinkSpace(interaction, entities, relations, self.constraint_weight, self.cubic_weight)

    # Losses beside that of the scores

    def correlation_loss(self, num_facts: int) -> Tensor | float:
        """Return the summed loss of what learns beside the embeddings, for a batch of so many attribute facts."""
        return 0.0

    def regularizer_loss(self) -> Tensor | float:
        """Return the term of a PyKEEN regularizer, for the vectors that were read since the last call."""
        return super().collect_regularization_term()

    def _side_loss(self, noted: list[ScoredRows]) -> Tensor | float:
        """Return the mean penalty of rows that one of PyKEEN's loops has scored."""
        total: Tensor | float = 0.0
        for rows, column in noted:
            if len(rows):
                some = rows[:: math.ceil(len(rows) / _MAX_PENALISED)]
                total = total + LinkBatch(self.link_space(), some, column).penalty() * (len(rows) / len(some))
        return total / max(1, sum(len(rows) for rows, _ in noted))

    def _pool_loss(self, rows: Tensor) -> Tensor | float:
        """Return the summed softmax loss and penalties of those of ``(n, 3)`` rows that are training facts."""
        assert self.aids is not None
        if not len(rows) or not len(self.graph.links):
            return 0.0
        is_known = self.graph.link_index(TAIL).known_for(rows).contains(self.graph.slots[TAIL][rows[:, TAIL]])
        if not is_known.any():
            return 0.0
        links = LinkBatch(self.link_space(), rows[is_known])
        self.aids.softmax.shuffle()
        return self.aids.softmax.loss(links, dict.fromkeys(self.aids.columns, 1.0)) + links.penalty()

    def _loss_beside(self, scored: list[ScoredRows]) -> Tensor | float:
        """Return what a batch teaches beside the loss of its scores."""
        self.announce(under_pykeens_loop=True)
        if self.aids is None:
            return self._side_loss(scored)
        facts, column = scored[0]
        if column is not None:  # The LCWA loop meets all wrong answers anyway.
            self.aids.before_step(self.vector_weights(), len(facts))
            return self._side_loss(scored)
        pool = self._ledger.pool(facts, self.aids.pool_size)
        if pool is None:
            return 0.0
        self.aids.before_step(self.vector_weights(), len(pool))
        return self._pool_loss(pool) / max(1, len(facts))

    def collect_regularization_term(self) -> Tensor | float:  # type: ignore[override]
        """Return what PyKEEN's loops add to their loss."""
        scored = self._ledger.close_batch()
        side_loss: Tensor | float = 0.0
        if scored:
            side_loss = self._loss_beside(scored)
            self._ledger.begin_backward(self.get_grad_params())
        return side_loss + self.regularizer_loss()

    # Scoring. Rows are (b, 3) ids on the CPU, with the model's own relation ids. What is no candidate scores -inf.

    def _score_rows(self, rows: Tensor) -> Tensor:
        """Score the rows themselves: ``(b,)``."""
        return LinkBatch(self.link_space(), rows).score()

    def _score_column(self, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        """Score all candidates for a column, or ``(k,)`` or ``(b, k)`` of them: ``(b, k)``."""
        batch = LinkBatch(self.link_space(), rows, unread=column)
        return batch.score_shared(column, ids) if ids is None or ids.ndim == 1 else batch.score_own(column, ids)

    def _finite(self, scores: Tensor) -> Tensor:
        """Give what is no candidate a finite score."""
        return scores

    def _for_training(self, score: Callable[[], Tensor], rows: Tensor, column: int | None) -> Tensor:
        """Return the scores of ``score_*``, and in training note their rows."""
        if not (self.training and torch.is_grad_enabled()):
            return self._finite(score())
        self._ledger.note(rows, column)
        if not self._ledger.is_waiting:
            return self._finite(score())
        # An optimiser passes over weights without a gradient, and its dense step costs more than all else.
        with torch.no_grad():
            scores = self._finite(score())
        return scores.detach().requires_grad_()

    def _for_ranking(self, scores: Tensor, rows: Tensor, column: int, ids: Tensor | None) -> Tensor:
        """Turn scores into those of ``predict_*``."""
        return scores

    def _score(
        self, pairs: Tensor, column: int, ids: Tensor | None, mode: Any = None, slice_size: int | None = None
    ) -> Tensor:
        """Slices are never needed: no score here takes more than a few numbers of memory."""
        require_transductive(mode)
        rows = as_rows(pairs, column)
        ids = None if ids is None else ids.cpu().long()
        return self._for_training(lambda: self._score_column(rows, column, ids), rows, column)

    def _predict(
        self, pairs: Tensor, column: int, ids: Tensor | None, mode: Any = None, slice_size: int | None = None
    ) -> Tensor:
        require_transductive(mode)
        rows = as_rows(pairs, column)
        ids = None if ids is None else ids.cpu().long()
        if self.use_inverse_triples and column != RELATION:
            rows[:, RELATION] = 2 * rows[:, RELATION] + (column == HEAD)
            rows = rows.flip(1) if column == HEAD else rows
            column = TAIL
        scores = self._for_ranking(self._evaluating()._score_column(rows, column, ids), rows, column, ids)
        if self.predict_with_sigmoid:
            scores = sigmoid_of_candidates(scores)
        return self._finite(scores) if self.finite_scores else scores

    def score_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        require_transductive(mode)
        rows = hrt_batch.cpu().long()
        return self._for_training(lambda: self._score_rows(rows), rows, None).unsqueeze(1)

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(hr_batch, TAIL, tails, **kwargs)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(rt_batch, HEAD, heads, **kwargs)

    def score_r(self, ht_batch: Tensor, *, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._score(ht_batch, RELATION, relations, **kwargs)

    def predict_hrt(self, hrt_batch: Tensor, *, mode: Any = None) -> Tensor:
        return self._predict(hrt_batch[:, :2], TAIL, hrt_batch[:, 2:], mode)

    def predict_t(self, hr_batch: Tensor, tails: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(hr_batch, TAIL, tails, **kwargs)

    def predict_h(self, rt_batch: Tensor, heads: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(rt_batch, HEAD, heads, **kwargs)

    def predict_r(self, ht_batch: Tensor, relations: Tensor | None = None, **kwargs: Any) -> Tensor:
        return self._predict(ht_batch, RELATION, relations, **kwargs)
