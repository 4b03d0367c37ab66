"""Every score, stated once: a query made from two parts of a triple, compared with a candidate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from class_resolver import ClassResolver
from docdata import parse_docdata
from pykeen.nn.modules import Interaction
from torch import Tensor, nn

from ..errors import require, require_counts, require_numbers
from ..kernels.comparison import Comparison, onto_hyperplane
from ..kernels.dropout import dropout
from ..kernels.grouped import project
from .matrices import Initializer, identity, near_zero, partly_mirrored, wide_uniform

#: One representation, or a tuple with one for each entry of ``relation_shape``.
Relation = Any


def distance(p: int = 1, power_norm: bool = False, scale: float = 1.0, bias: float = 0.0) -> Comparison:
    """Return the comparison ``bias - scale * |q - c|_p``, with the norm raised to ``p`` if ``power_norm``."""
    require(p in (1, 2), "The norm (scoring_fct_norm)", p, "1 or 2")
    require_numbers(above=True, scale=scale)
    require_numbers(-1e3, 1e3, bias=bias)
    return Comparison("l1" if p == 1 else "squared_l2" if power_norm else "l2", float(scale), float(bias))


class LinkInteraction(Interaction, ABC):
    """The link score ``comparison(query(h, r), candidate(t, r))``.

    A subclass needs only :meth:`query`. Training, ranking and prediction all derive from it. Vectors have shape
    ``(..., d)`` and broadcast. Matrices must be applied with :func:`~pykeen_crosse_eav.kernels.grouped.project`.

    :param comparison: how a query is compared with a candidate. The model makes it from its choice of distance.

    >>> class Scaling(eav.LinkInteraction):
    ...     def query(self, h, r):
    ...         return h * (1 + r)
    >>> model = eav.KGEEAV(triples_factory=dataset.training, link_interaction=Scaling, embedding_dim=16)
    """

    #: How the entities start, and each of the relation's representations.
    entity_initializer: ClassVar[Any] = staticmethod(near_zero)
    relation_initializers: ClassVar[Sequence[Initializer]] = (near_zero,)
    #: The relation's representations that count in the N3 penalty.
    penalised_parts: ClassVar[slice] = slice(None)
    #: A special case that this interaction equals at its start, and that a warm start trains in its place.
    starts_as: ClassVar[type[LinkInteraction] | None] = None

    def __init__(self, comparison: Comparison) -> None:
        super().__init__()
        self.comparison = comparison

    @classmethod
    def for_model(cls, embedding_dim: int, comparison: Comparison, **kwargs: Any) -> LinkInteraction:
        """Make the interaction from a model's dimension and its choice of distance.

        :param embedding_dim: the dimension of entities.
        :param comparison: the distance.
        :param kwargs: the model's ``link_interaction_kwargs``.
        """
        return cls(comparison, **kwargs)

    @abstractmethod
    def query(self, h: Tensor, r: Relation) -> Tensor:
        """Return the vector that is compared with the tail.

        :param h: the heads.
        :param r: the relations.
        """

    def candidate(self, t: Tensor, r: Relation) -> Tensor:
        """Return the tail as the relation sees it.

        :param t: the tails.
        :param r: the relations.
        """
        return t

    @property
    def maps_candidates(self) -> bool:
        """Whether tails must pass through :meth:`candidate`, once for each relation."""
        return type(self).candidate is not LinkInteraction.candidate

    def head_image(self, h: Tensor, r: Relation, query: Tensor) -> Tensor:
        """Return ``candidate(h, r)``, which may be cheaper to find from ``query(h, r)``.

        :param h: the heads.
        :param r: the relations.
        :param query: their query.
        """
        return self.candidate(h, r)

    def head_query(self, r: Relation, t: Tensor) -> Tensor | None:
        """Return a vector that gives the same score when compared with the stored head, if there is one.

        :param r: the relations.
        :param t: the tails.
        """
        return None

    def relation_query(self, h: Tensor, t: Tensor) -> Tensor | None:
        """Return a vector that gives the same score when compared with the stored relation, if there is one.

        :param h: the heads.
        :param t: the tails.
        """
        return None

    def sides(self, h: Tensor, r: Relation, t: Tensor) -> tuple[Tensor, Tensor]:
        """Return two vectors whose comparison is the score, for one h and t and many relations.

        :param h: the heads.
        :param r: the relations.
        :param t: the tails.
        """
        return self.query(h, r), self.candidate(t, r)

    def forward(self, h: Tensor, r: Relation, t: Tensor) -> Tensor:
        return self.comparison(self.query(h, r), self.candidate(t, r))

    def extra_repr(self) -> str:
        return repr(self.comparison)


class TransELink(LinkInteraction):
    """TransE (Bordes et al., 2013): ``b - |h + r - t|``."""

    def query(self, h: Tensor, r: Relation) -> Tensor:
        return h + r

    def head_query(self, r: Relation, t: Tensor) -> Tensor:
        return t - r

    def relation_query(self, h: Tensor, t: Tensor) -> Tensor:
        return t - h


class TransRLink(LinkInteraction):
    """TransR (Lin et al., 2015): ``b - |h M_r + r - t M_r|``. Unlike PyKEEN's, it does not clamp the projections."""

    relation_shape = ("d", "dd")
    relation_initializers = (near_zero, identity)
    starts_as = TransELink

    def query(self, h: Tensor, r: Relation) -> Tensor:
        return project(h, r[1]) + r[0]

    def candidate(self, t: Tensor, r: Relation) -> Tensor:
        return project(t, r[1])

    def head_image(self, h: Tensor, r: Relation, query: Tensor) -> Tensor:
        return query - r[0]

    def sides(self, h: Tensor, r: Relation, t: Tensor) -> tuple[Tensor, Tensor]:
        return r[0], project(t - h, r[1])


class AffineLink(LinkInteraction):
    """Our addition, ``b - |A_r h + r - t|``, where A_r mixes each coordinate with one other.

    It can scale, mirror and rotate as well as shift, so it fits the symmetric relations that TransE cannot. Training
    does not find the way from the identity to a mirror, and under the identity the head is its own nearest answer.
    So A_r starts as a mirror in part, and no penalty draws it to the identity.
    """

    relation_shape = ("d", "d", "d")
    relation_initializers = (near_zero, partly_mirrored, torch.zeros_like)
    penalised_parts = slice(1)

    def query(self, h: Tensor, r: Relation) -> Tensor:
        return (h + r[0]).addcmul_(h, r[1]).addcmul_(h.roll(h.shape[-1] // 2, dims=-1), r[2])


class _Dropout(nn.Dropout):
    """Runs on our kernel. As a module, ``pykeen.models.uncertainty`` can find it and switch it on."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


@parse_docdata
class FastCrossEInteraction(LinkInteraction):
    """CrossE (Zhang et al., 2019): ``tanh(c_r * h + c_r * h * r + b) . t``, where r is the pair ``(r, c_r)``.

    Without ``crossover`` it is the ablation CrossE_S, ``tanh(h + r + b) . t``, reconstructed from the paper's prose.
    The score is the logit: the paper's sigmoid saturates and makes ties. One bias serves all relations, as in PyKEEN,
    where the authors' code gives the inverse relations their own.

    :param embedding_dim: d.
    :param crossover: False gives CrossE_S.
    :param dropout: the rate of the dropout that follows the tanh.
    :param input_dropout: the rate of a dropout on h, which is our addition.

    >>> import torch
    >>> vectors = torch.ones(3, 8)
    >>> eav.FastCrossEInteraction(8)(vectors, (vectors, vectors), vectors).shape
    torch.Size([3])

    ---
    name: FastCrossE
    citation:
        author: Zhang
        year: 2019
        link: https://arxiv.org/abs/1903.04750
    """

    entity_initializer = staticmethod(wide_uniform)
    relation_initializers = (wide_uniform, wide_uniform)

    def __init__(
        self, embedding_dim: int = 100, crossover: bool = True, dropout: float = 0.5, input_dropout: float = 0.0
    ) -> None:
        super().__init__(Comparison("dot"))
        require_counts(embedding_dim=embedding_dim)
        require_numbers(below=1, dropout=dropout, input_dropout=input_dropout)
        self.crossover = crossover
        self.dropout = _Dropout(dropout)
        self.input_dropout = _Dropout(input_dropout)
        self.relation_shape = ("d", "d") if crossover else ("d",)
        self.bias = nn.Parameter(torch.zeros(embedding_dim))

    @classmethod
    def for_model(cls, embedding_dim: int, comparison: Comparison, **kwargs: Any) -> LinkInteraction:
        return cls(embedding_dim, **kwargs)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)

    def query(self, h: Tensor, r: Relation) -> Tensor:
        h = self.input_dropout(h)
        combined = torch.addcmul(self.bias, h, torch.addcmul(r[1], r[1], r[0])) if self.crossover else h + r + self.bias
        return self.dropout(combined.tanh())

    def extra_repr(self) -> str:
        return f"crossover={self.crossover}"


#: Resolves a model's ``link_interaction``, given by name or by class.
link_resolver: ClassResolver[LinkInteraction] = ClassResolver(
    [TransELink, TransRLink, AffineLink],
    base=LinkInteraction,  # type: ignore[type-abstract]
    suffix="Link",
    synonyms={"crosse": FastCrossEInteraction},
)


@parse_docdata
class KREARInteraction(Interaction):
    """KR-EAR's attribute score (Lin, Liu and Sun, 2016): ``b - |tanh(e W_a + b_a) - v|``.

    The head is e ``(..., d)``, the relation is W_a ``(..., d, e)`` with b_a ``(..., e)``, and the tail is v
    ``(..., e)``.

    :param p: the norm, 1 or 2.
    :param power_norm: square an L2 distance.
    :param scale: multiplies the distance.
    :param bias: b.

    >>> import torch
    >>> eav.KREARInteraction()(torch.ones(8), (torch.zeros(8, 4), torch.zeros(4)), torch.ones(4))
    tensor(3.)

    ---
    name: KR-EAR
    citation:
        author: Lin
        year: 2016
        link: https://github.com/thunlp/KR-EAR
    """

    entity_shape: Sequence[str] = ("d", "e")
    relation_shape = ("de", "e")
    _head_indices: Sequence[int] = (0,)
    _tail_indices = (1,)

    def __init__(self, p: int = 1, power_norm: bool = False, scale: float = 1.0, bias: float = 7.0) -> None:
        super().__init__()
        self.comparison = distance(p, power_norm, scale, bias)

    @property
    def dimensions(self) -> set[str]:
        """The letters of the shapes. PyKEEN would take a matrix's two for the name of a third dimension."""
        return {"d", "e"}

    def query(self, h: Any, r: Relation) -> tuple[Tensor, Tensor | None]:
        """Return the entity in the space of values, and the unit normal along which it sees values projected.

        :param h: the entities.
        :param r: the attributes.
        """
        return (project(h, r[0]) + r[1]).tanh(), None

    def forward(self, h: Any, r: Relation, t: Tensor) -> Tensor:
        query, normal = self.query(h, r)
        return self.comparison(query, t if normal is None else onto_hyperplane(t, normal))

    def extra_repr(self) -> str:
        return repr(self.comparison)


@parse_docdata
class KGEEAVInteraction(KREARInteraction):
    """KGE-EAV's attribute score (Lyu and Yu): KR-EAR's, with v projected to ``v - (w_e . v) w_e``.

    The head is the pair of e and w_e ``(..., e)``, which is scaled to unit length here. The formula is reconstructed
    from the paper's prose.

    :param p: the norm, 1 or 2.
    :param power_norm: square an L2 distance.
    :param scale: multiplies the distance.
    :param bias: b.

    >>> import torch
    >>> head = (torch.ones(8), torch.tensor([1.0, 0, 0, 0]))
    >>> eav.KGEEAVInteraction()(head, (torch.zeros(8, 4), torch.zeros(4)), torch.ones(4))
    tensor(4.)

    ---
    name: KGE-EAV
    citation:
        author: Lyu
        year: n.d.
        link: docs/models.md
    """

    entity_shape = ("d", "e", "e")
    _head_indices = (0, 2)

    def query(self, h: Any, r: Relation) -> tuple[Tensor, Tensor | None]:
        return super().query(h[0], r)[0], nn.functional.normalize(h[1], dim=-1)
