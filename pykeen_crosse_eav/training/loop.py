"""The EAV training loop."""

import dataclasses
import hashlib
import math
import pathlib
from collections.abc import Iterable
from typing import Any

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.losses import MarginRankingLoss
from pykeen.models import Model
from pykeen.stoppers import EarlyStopper
from pykeen.training import NonFiniteLossError, TrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..data.files import write_atomically
from ..errors import InputError, require, require_counts
from ..kernels.gradients import gradients_in_place
from ..models.base import QueryModel
from .batches import EAVBatch, EAVBatches
from .objectives import OBJECTIVES, Objective
from .settings import Settings


def _take_settings(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {field.name: kwargs.pop(field.name) for field in dataclasses.fields(Settings) if field.name in kwargs}


class EAVTrainingLoop(TrainingLoop[EAVBatch]):
    """Trains links and attribute facts together, on the plugin's kernels.

    It takes the fields of :class:`Settings`, here or in :meth:`train`. ``batch_size`` counts the links of a step,
    or the attribute facts where they are more.
    """

    hpo_default = {  # noqa: RUF012
        "num_epochs": {"type": int, "low": 10, "high": 60, "q": 10},
        "batch_size": {"type": int, "low": 8, "high": 12, "scale": "power_two"},
        "num_negatives": {"type": int, "low": 6, "high": 10, "scale": "power_two"},
        "attribute_weight": {"type": float, "low": 0.1, "high": 2.0, "log": True},
        "relation_weight": {"type": float, "low": 0.05, "high": 1.0, "log": True},
    }
    model: QueryModel
    objective: Objective

    def __init__(
        self,
        model: Model,
        triples_factory: CoreTriplesFactory,
        automatic_memory_optimization: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(model, QueryModel):
            raise InputError(
                f"The EAV loop trains KGEEAV, KREAR and FastCrossE, not {type(model).__name__}. Use sLCWA or LCWA."
            )
        # `pipeline` hands every model a margin loss unless told otherwise, and `hpo_pipeline` the model's default.
        if type(model.loss) not in (MarginRankingLoss, model.loss_default):
            raise InputError(
                f"The EAV loop would ignore {type(model.loss).__name__}. Choose its loss with objective='softmax' or "
                "'logistic', or use the sLCWA or LCWA loop."
            )
        self.settings = Settings(**_take_settings(kwargs))
        super().__init__(model, triples_factory, automatic_memory_optimization=automatic_memory_optimization, **kwargs)
        require(self.loss_weighter is None, "loss_weighter", self.loss_weighter, "None under the EAV loop")
        for group in self.optimizer.param_groups:
            if isinstance(self.optimizer, torch.optim.Adam) and group["fused"] is None and not group["foreach"]:
                group["fused"] = True  # The same update in a third of the time.

    def train(
        self, triples_factory: CoreTriplesFactory, num_epochs: int = 1, batch_size: int | None = None, **kwargs: Any
    ) -> list[float] | None:
        """Train as PyKEEN does, and end with the weights that an early stopper found best, even if it never fired."""
        self.settings = dataclasses.replace(self.settings, **_take_settings(kwargs))
        self._check(triples_factory, num_epochs, batch_size, kwargs)
        self.objective = OBJECTIVES[self.settings.objective](self.model, self.settings)
        self._batch_size = batch_size
        stopper, name = kwargs.get("stopper"), kwargs.get("checkpoint_name")
        if not isinstance(stopper, EarlyStopper):
            return super().train(triples_factory, num_epochs, batch_size, **kwargs)
        if stopper.evaluation_triples_factory is None:
            raise InputError("Early stopping needs validation facts, and the dataset has none.")
        assert stopper.best_model_path is not None
        if name and stopper.best_model_path.name.startswith("best-model-weights-"):
            # The stopper made up a random name, which a resumed run would not find.
            folder = pathlib.Path(kwargs.get("checkpoint_directory") or PYKEEN_CHECKPOINTS)
            stopper.best_model_path = folder / f"{name}.best"
        try:
            losses = super().train(triples_factory, num_epochs, batch_size, **kwargs)
            if not stopper.stopped and stopper.best_epoch is not None:
                self.model.load_state_dict(torch.load(stopper.best_model_path))
        finally:
            if stopper.clean_up_checkpoint and not name:
                stopper.best_model_path.unlink(missing_ok=True)
        return losses

    def _check(self, factory: CoreTriplesFactory, epochs: int, batch_size: int | None, kwargs: dict[str, Any]) -> None:
        require_counts(num_epochs=epochs, batch_size=1 if batch_size is None else batch_size)
        for name in ("label_smoothing", "sampler", "slice_size"):
            require(not kwargs.get(name), name, kwargs.get(name), "unset under the EAV loop")
        warm, graph = self.settings.warm_start_epochs, self.model.graph
        require(not warm or self.model.interaction.starts_as is not None, "warm_start_epochs", warm, "0 without TransR")
        if not all(map(torch.equal, self.model.schema.split(factory.mapped_triples), (graph.links, graph.facts))):
            raise InputError("The model was made for other training facts. Make it from the factory that it trains on.")

    @property
    def checksum(self) -> str:
        """Identify the run for resuming. PyKEEN's covers the current learning rate, and misses the data."""
        optimizer = {key: value for key, value in self.optimizer.param_groups[0].items() if key != "params"}
        optimizer["lr"] = optimizer.pop("initial_lr", optimizer["lr"])
        run = (self.model, self.settings, self._batch_size, type(self.optimizer), type(self.lr_scheduler))
        digest = hashlib.sha256(repr((run, sorted(optimizer.items()))).encode())
        for rows in (self.model.graph.links, self.model.graph.facts):
            digest.update(rows.contiguous().numpy())
        return digest.hexdigest()

    def _save_state(self, path: Any, triples_factory: CoreTriplesFactory | None = None, **kwargs: Any) -> None:  # type: ignore[override]
        if not kwargs:  # The stopper's callback stores each best epoch whole, in a file that nothing reads.
            return
        with write_atomically(pathlib.Path(path)) as draft:
            super()._save_state(draft, triples_factory=triples_factory, **kwargs)

    def _create_training_data_loader(  # type: ignore[override]
        self, triples_factory: CoreTriplesFactory, *, batch_size: int, **kwargs: Any
    ) -> EAVBatches:
        links, facts = self.model.schema.split(triples_factory.mapped_triples)
        rows = self.model.graph.link_rows(links)
        return EAVBatches(rows, facts[facts[:, 2] >= 0], batch_size, self.settings.attribute_share)

    def _train_epoch(  # type: ignore[override]
        self, batches: Iterable[EAVBatch], callbacks: MultiTrainingCallback, sub_batch_size: int | None, epoch: int,
        only_size_probing: bool, backward: bool = True, **_: Any,
    ) -> float:  # fmt: skip
        """Run PyKEEN's sequence of callbacks, without its garbage collection, which can outlast the epoch."""
        self.objective.start_epoch(epoch)
        losses = []
        with gradients_in_place(self.model.get_grad_params() if backward else ()):
            for batch in batches:
                callbacks.pre_batch()
                # PyKEEN passes the batch size when there are to be no sub-batches, but a batch has two kinds of row.
                step = sub_batch_size if sub_batch_size and sub_batch_size < (self._batch_size or 256) else batch.size
                losses.append(0.0)
                for start in range(0, batch.size, step):
                    loss = self._process_batch(batch, start, start + step)
                    if not math.isfinite(value := loss.item()):
                        raise NonFiniteLossError(f"The loss became {value} in epoch {epoch}. Lower the learning rate.")
                    if backward:
                        loss.backward()
                    losses[-1] += value
                    callbacks.on_batch(epoch=epoch, batch=batch, batch_loss=value)
                callbacks.pre_step()
                callbacks.post_batch(epoch=epoch, batch=batch)
                if only_size_probing:
                    break
        self.optimizer.zero_grad()
        return sum(losses) / len(losses)

    @staticmethod
    def _get_batch_size(batch: EAVBatch) -> int:
        return batch.size

    def _process_batch(self, batch: EAVBatch, start: int, stop: int, *_: Any, **__: Any) -> Tensor:
        part = batch.part(start, stop)
        loss = self.objective(part)
        return loss if part.size == batch.size else loss * (part.size / batch.size)

    def _slice_size_search(self, **kwargs: Any) -> int:
        raise MemoryError("Not even one row fits in memory. Lower embedding_dim or num_negatives.")
