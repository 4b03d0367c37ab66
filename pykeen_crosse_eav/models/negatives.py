"""Draw the negatives that a whole batch shares."""

import torch
from torch import Tensor


def inclusion_chances(weights: Tensor, size: int) -> Tensor:
    """Return chances that sum to ``size``, in proportion to the weights but for those that would pass 1."""
    ordered = weights.double().sort(descending=True).values
    # If the i heaviest are certain, the others share size - i. The right i is the first that leaves none above 1.
    factors = (size - torch.arange(size)) / ordered.flip(0).cumsum(0).flip(0)[:size]
    return (weights * factors[(factors * ordered[:size] <= 1).int().argmax()]).clamp_max(1)


class SharedSampler:
    """Draws exactly ``size`` distinct candidates by systematic sampling, at a cost that does not grow with them."""

    def __init__(self, weights: Tensor, size: int) -> None:
        self.size = min(size, len(weights))
        self.takes_all = self.size == len(weights)
        self.chances = torch.ones(len(weights)) if self.takes_all else inclusion_chances(weights, self.size)
        self.corrections = -self.chances.log().float()
        self.order = torch.arange(len(weights))
        self.ends = self.chances.cumsum(0)

    def shuffle(self) -> None:
        """Change which candidates are drawn together."""
        if not self.takes_all:
            self.order = torch.randperm(len(self.chances))
            self.ends = self.chances[self.order].cumsum(0)

    def draw(self) -> tuple[Tensor, Tensor]:
        """Return the candidates, and minus the log of each one's chance to be among them."""
        if self.takes_all:
            return self.order, self.corrections
        points = torch.arange(self.size) + 1e-6 + (1 - 2e-6) * torch.rand((), dtype=torch.float64)
        drawn = self.order[torch.searchsorted(self.ends, points).clamp_max(len(self.ends) - 1)]
        return drawn, self.corrections[drawn]
