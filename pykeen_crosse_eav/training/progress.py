"""Progress for a log, which bars would flood."""

from collections.abc import Callable
from typing import Any

from pykeen.training.callbacks import TrainingCallback

from .. import workers


class PlainProgress(TrainingCallback):
    """Tells of the epochs 1, 2, 4, 8 and so on, so that even a long run takes few lines."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self.say = say

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        if epoch.bit_count() == 1 and not workers.rank():
            self.say(f"Trained epoch {epoch}, with a loss of {epoch_loss:.4g}.")
