"""Optimisers whose step costs what the batch touched."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..errors import require_numbers
from ..kernels.adam import AdamStep, adam_
from ..kernels.gradients import touched_rows


class _LazyOptimizer(torch.optim.Optimizer, ABC):
    """Updates the rows that hold a gradient, and clears that."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients. Embedding matrices keep their buffers, which a step has cleared already."""
        for group in self.param_groups:
            for parameter in group["params"]:
                touched = touched_rows(parameter)
                if touched is None or parameter.grad is None:
                    parameter.grad = None
                elif touched.any:
                    parameter.grad.zero_()
                    touched.set_all(False)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the rows that hold a gradient."""
        loss = None if closure is None else closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                touched = touched_rows(parameter)
                if parameter.grad is None or (touched is not None and not touched.any):
                    continue
                self._update(parameter, parameter.grad.contiguous(), None if touched is None else touched.flags, group)
                if touched is not None:
                    touched.set_all(False)
        return loss

    @abstractmethod
    def _update(self, parameter: Tensor, gradient: Tensor, flags: Tensor | None, group: dict[str, Any]) -> None:
        """Update the flagged rows, or all, and leave their gradient at zero."""


class LazyAdam(_LazyOptimizer):
    """Adam that leaves alone the rows which a batch did not read, as ``torch.optim.SparseAdam`` does.

    The EAV loop tells it which rows those are. Under other loops it updates every row, and equals ``AdamW``.
    A step clears the gradients that it has used.

    :param params: the weights.
    :param lr: the learning rate.
    :param betas: how much of the mean gradient, and of its mean square, a step keeps.
    :param eps: is added to the root of that square.
    :param weight_decay: the decoupled weight decay.

    >>> model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=16)
    >>> eav.LazyAdam(model.parameters(), lr=0.02).defaults["lr"]
    0.02
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"lr": {"type": float, "low": 1e-3, "high": 5e-2, "log": True}}

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        require_numbers(lr=lr, eps=eps, weight_decay=weight_decay)
        require_numbers(below=1, beta1=betas[0], beta2=betas[1])
        super().__init__(params, {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay})

    def _update(self, parameter: Tensor, gradient: Tensor, flags: Tensor | None, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter))
        state["step"] += 1
        beta1, beta2 = group["betas"]
        rate = float(group["lr"])
        correction = (1 - beta2 ** state["step"]) ** 0.5
        corrected_rate = rate * correction / (1 - beta1 ** state["step"])
        step = AdamStep(corrected_rate, beta1, beta2, group["eps"] * correction, 1 - rate * group["weight_decay"])
        adam_(step, parameter.detach(), gradient, state["exp_avg"], state["exp_avg_sq"], flags)


class RowAdagrad(_LazyOptimizer):
    """Adagrad with one number of state for each row, as in PyTorch-BigGraph. It serves where Adam's would not fit.

    :param params: the weights.
    :param lr: the learning rate.
    :param eps: is added to the root of a row's summed squares.

    >>> model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=16)
    >>> eav.RowAdagrad(model.parameters(), lr=0.2).defaults["lr"]
    0.2
    """

    hpo_default: ClassVar[Mapping[str, Any]] = {"lr": {"type": float, "low": 0.02, "high": 0.5, "log": True}}

    def __init__(self, params: Iterable[Tensor], lr: float = 0.1, eps: float = 1e-10) -> None:
        require_numbers(lr=lr)
        require_numbers(above=True, eps=eps)
        super().__init__(params, {"lr": lr, "eps": eps})

    def _update(self, parameter: Tensor, gradient: Tensor, flags: Tensor | None, group: dict[str, Any]) -> None:
        weights = parameter.detach().view(len(parameter) if parameter.ndim > 1 else 1, -1)
        gradient = gradient.view_as(weights)
        state = self.state[parameter]
        if not state:
            state["sums"] = weights.new_zeros(len(weights))
        rows = torch.arange(len(weights), device=weights.device) if flags is None else flags.nonzero()[:, 0]
        own = gradient.index_select(0, rows)
        sums = state["sums"][rows] + own.square().mean(dim=1)
        state["sums"][rows] = sums
        own *= (-float(group["lr"]) / (sums.sqrt() + group["eps"])).unsqueeze(1)
        weights.index_copy_(0, rows, own.add_(weights.index_select(0, rows)))
        gradient.index_fill_(0, rows, 0)
