"""CrossE."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pykeen.triples import CoreTriplesFactory

from ..graph.schema import Schema
from .base import QueryModel
from .interactions import FastCrossEInteraction


class FastCrossE(QueryModel):
    """CrossE, scored by matrix products. It loads the state of PyKEEN's ``CrossE``, and then scores as that does.

    The score is that of :class:`FastCrossEInteraction`. Like a stock model, it treats attributes as links.

    >>> eav.FastCrossE(triples_factory=dataset.training, embedding_dim=16).knows_attributes
    False

    ---
    citation:
        author: Zhang
        year: 2019
        link: https://arxiv.org/abs/1903.04750
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {
        "embedding_dim": {"type": int, "low": 64, "high": 320, "q": 64},
        "dropout": {"type": float, "low": 0.0, "high": 0.6, "q": 0.1},
        "input_dropout": {"type": float, "low": 0.0, "high": 0.5, "q": 0.1},
        "cubic_weight": {"type": float, "low": 1e-4, "high": 1e-1, "log": True},
        "aids": {"type": bool},
    }

    def __init__(
        self,
        *,
        triples_factory: CoreTriplesFactory,
        embedding_dim: int = 100,
        crossover: bool = True,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
        cubic_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        """Make the model.

        :param triples_factory: the training facts.
        :param embedding_dim: the dimension of entities and relations.
        :param crossover: False gives CrossE_S.
        :param dropout: the rate of the dropout that follows the tanh.
        :param input_dropout: the rate of a dropout on the head, which is our addition.
        :param cubic_weight: the weight of the N3 penalty on the vectors of each link.
        :param kwargs: ``aids``, ``step_scale``, ``pool_size``, ``regularizer`` and ``entity_initializer``, as
            :class:`QueryModel` takes them, and those of PyKEEN's ``Model``.
        """
        super().__init__(
            triples_factory=triples_factory,
            schema=Schema.from_factory(triples_factory, attributes=[]),
            interaction=FastCrossEInteraction(embedding_dim, crossover, dropout, input_dropout),
            embedding_dim=embedding_dim,
            cubic_weight=cubic_weight,
            **kwargs,
        )
