"""What the EAV loop optimises."""

import dataclasses
from collections.abc import Sequence

from ..errors import require, require_counts, require_numbers
from ..models.links import TARGETS


@dataclasses.dataclass(frozen=True)
class Settings:
    """The loop's own arguments. Both ``training_loop_kwargs`` and ``training_kwargs`` take them."""

    #: ``"softmax"``, or the papers' ``"logistic"``.
    objective: str = "softmax"
    #: Wrong answers for a link: 10 of its own (logistic), or 1,024 that the batch shares or ``"all"`` (softmax).
    num_negatives: int | str | None = None
    #: Softmax: each link's own wrong entities, where the shared ones would be mapped anew for each relation.
    num_own_negatives: int | None = None
    #: Softmax with an L1 score: the gradient passes through so many of a link's negatives, drawn by their share.
    num_learned_negatives: int | None = None
    #: Wrong values for an attribute fact: 1 (logistic), or up to 1,024 (softmax).
    num_value_negatives: int | None = None
    #: The parts of a link that are predicted. By default all, less the head where inverse triples stand in for it.
    targets: Sequence[str] | None = None
    #: The share of the attribute facts that one epoch sees.
    attribute_share: float = 1.0
    #: The weights of an attribute fact's loss and of a relation's softmax, where an entity's is 1.
    attribute_weight: float = 1.0
    relation_weight: float = 0.25
    #: Logistic: weigh a link by the number of known tails of its head and relation, as CrossE's loss does.
    weigh_by_answers: bool = False
    #: Lower the learning rate evenly, step by step, to reach zero with the last epoch.
    linear_decay: bool = False
    #: For so many epochs TransR keeps its matrices at the identity, and so trains as TransE.
    warm_start_epochs: int = 0
    #: Softmax: round the operands of matrix products to bfloat16. By default, where the processor is faster for it.
    bfloat16: bool | None = None

    def __post_init__(self) -> None:
        require(self.objective in ("softmax", "logistic"), "objective", self.objective, "'softmax' or 'logistic'")
        if self.num_negatives is not None and (self.objective, self.num_negatives) != ("softmax", "all"):
            require_counts(num_negatives=self.num_negatives)
        for name in ("num_value_negatives", "num_own_negatives", "num_learned_negatives"):
            if getattr(self, name) is not None:
                require_counts(**{name: getattr(self, name)})
        if self.targets is not None:
            fits = len(self.targets) > 0 and set(self.targets) <= set(TARGETS)
            require(fits, "targets", self.targets, f"a list of one or more of {TARGETS}")
        require_numbers(attribute_weight=self.attribute_weight, relation_weight=self.relation_weight)
        require_numbers(above=True, attribute_share=self.attribute_share)
        require(self.attribute_share <= 1, "attribute_share", self.attribute_share, "at most 1")
        require_counts(0, warm_start_epochs=self.warm_start_epochs)
