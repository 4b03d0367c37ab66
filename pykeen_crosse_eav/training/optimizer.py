"""An Adam whose step costs what the batch touched."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..errors import require_numbers
from ..kernels.adam import AdamStep, adam_
from ..kernels.gradients import touched_rows


class LazyAdam(torch.optim.Optimizer):
    """Adam that leaves alone the rows which a batch did not read, as ``torch.optim.SparseAdam`` does.

    The EAV loop tells it which rows those are. Under other loops it updates every row, and equals ``AdamW``.
    A step clears the gradients that it has used.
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

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients. Tables keep their buffers, which a step has cleared already."""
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
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        touched = touched_rows(parameter)
        if touched is not None and not touched.any:
            return
        state = self.state[parameter]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter))
        state["step"] += 1
        (beta1, beta2) = group["betas"]
        rate = float(group["lr"])
        correction = (1 - beta2 ** state["step"]) ** 0.5
        corrected_rate = rate * correction / (1 - beta1 ** state["step"])
        step = AdamStep(corrected_rate, beta1, beta2, group["eps"] * correction, 1 - rate * group["weight_decay"])
        flags = None if touched is None else touched.flags
        adam_(step, parameter.detach(), gradient.contiguous(), state["exp_avg"], state["exp_avg_sq"], flags)
        if touched is not None:
            touched.set_all(False)
