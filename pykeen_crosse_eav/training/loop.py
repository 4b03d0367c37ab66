"""The EAV training loop."""

import contextlib
import dataclasses
import hashlib
import json
import math
import pathlib
import re
from collections.abc import Iterable
from tempfile import TemporaryDirectory
from typing import Any

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.models import Model
from pykeen.stoppers import EarlyStopper
from pykeen.trackers import ResultTracker
from pykeen.training import NonFiniteLossError, TrainingLoop
from pykeen.training.callbacks import MultiTrainingCallback, TrainingCallback
from pykeen.training.training_loop import CheckpointMismatchError
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from .. import workers
from ..errors import InputError, require, require_counts
from ..io.account import some
from ..io.files import remove_drafts, write_atomically
from ..kernels.draws import draw_seed
from ..kernels.gradients import gradients_in_place
from ..memory import require_memory
from ..models import aids
from ..models.base import QueryModel
from ..randomness import seeded
from .batches import EAVBatch, EAVBatches
from .objectives import OBJECTIVES, Objective
from .optimizer import RowAdagrad
from .settings import Settings

#: The indexes of a training fact take so many bytes while they are made.
_BYTES_PER_FACT = 250


class _Dismissed(Exception):
    """The first worker has stopped early."""


def _take_settings(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {field.name: kwargs.pop(field.name) for field in dataclasses.fields(Settings) if field.name in kwargs}


def _thrifty(settings: Settings) -> Settings:
    """Give a softmax the aids' numbers of negatives, where none is named."""
    if settings.objective != "softmax":
        return settings
    return dataclasses.replace(
        settings,
        num_negatives=settings.num_negatives or aids.SHARED_NEGATIVES,
        num_own_negatives=settings.num_own_negatives or (None if settings.num_negatives else aids.OWN_NEGATIVES),
        num_learned_negatives=settings.num_learned_negatives or aids.LEARNED_NEGATIVES,
        num_value_negatives=settings.num_value_negatives or aids.VALUE_NEGATIVES,
    )


def _digest(triples: Tensor) -> str:
    return hashlib.sha256(triples.contiguous().numpy().data).hexdigest()[:16]


def _steering(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return those of PyKEEN's arguments that change the result. It would resume with the stopper's old settings."""
    given = {name: value for name, value in kwargs.items() if value is not None}
    found = {name: value for name, value in given.items() if name.startswith(("gradient_clipping", "sub_batch"))}
    if isinstance(stopper := kwargs.get("stopper"), EarlyStopper):
        names = ("metric", "frequency", "patience", "relative_delta", "larger_is_better")
        found |= {f"stopper.{name}": getattr(stopper, name) for name in names}
        found["the digest of the validation facts"] = _digest(stopper.evaluation_triples_factory.mapped_triples)
    return found


def _require_finite(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        raise NonFiniteLossError(f"The loss became {loss} in epoch {epoch}. Lower the learning rate.")
    return loss


class EAVTrainingLoop(TrainingLoop[EAVBatch]):
    """Trains links and attribute facts together, on the plugin's kernels.

    It takes the fields of :class:`Settings`, here or in :meth:`train`. ``batch_size`` counts the links of a step,
    or the attribute facts where they are more.

    :param model: a ``KGEEAV``, ``KREAR`` or ``FastCrossE``.
    :param triples_factory: the facts that it was made for.
    :param automatic_memory_optimization: PyKEEN's search for a batch size, which this loop does not need.
    :param kwargs: the settings, and the arguments of PyKEEN's ``TrainingLoop``.

    >>> model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=16)
    >>> loop = eav.EAVTrainingLoop(model, dataset.training, num_negatives=64)
    >>> len(loop.train(dataset.training, num_epochs=2, use_tqdm=False))
    2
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
    _num_steps: Any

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
        if not aids.is_unnamed_loss(model.loss) and type(model.loss) is not model.loss_default:
            raise InputError(
                f"The EAV loop would ignore {type(model.loss).__name__}. Choose its loss with objective='softmax' or "
                "'logistic', or use the sLCWA or LCWA loop."
            )
        self.settings = Settings(**_take_settings(kwargs))
        super().__init__(model, triples_factory, automatic_memory_optimization=automatic_memory_optimization, **kwargs)
        require(self.loss_weighter is None, "loss_weighter", self.loss_weighter, "None under the EAV loop")
        scheduler = {} if self.lr_scheduler is None else self.lr_scheduler.state_dict()
        self._schedule = {f"lr_scheduler.{name}": value for name, value in scheduler.items() if name[0] != "_"}
        for group in self.optimizer.param_groups:
            if isinstance(self.optimizer, torch.optim.Adam) and group["fused"] is None and not group["foreach"]:
                group["fused"] = True  # The same update in a third of the time.

    def train(  # type: ignore[override]
        self, triples_factory: CoreTriplesFactory, num_epochs: int = 1, batch_size: int | None = None, **kwargs: Any
    ) -> list[float] | None:
        """Train as PyKEEN does, and end with the weights that an early stopper found best, even if it never fired."""
        self.settings = dataclasses.replace(self.settings, **_take_settings(kwargs))
        self._check(triples_factory, num_epochs, batch_size, kwargs)
        workers.move_to_own_gpu(self.model)
        self.model.announce(under_pykeens_loop=False)
        settings = self.settings
        if self.model.aids is not None and batch_size in (None, aids.USUAL_BATCH):
            batch_size = self.model.aids.batch_size
            settings = _thrifty(settings) if batch_size > aids.USUAL_BATCH else settings
        self.objective = OBJECTIVES[settings.objective](self.model, settings)
        self._batch_size = batch_size
        self._num_epochs = num_epochs
        self._num_steps = None
        self._steering = _steering(kwargs)
        self._num_workers = workers.join(self.device)
        self._dismissed = False
        if workers.rank():  # The first worker alone stops, logs and shows progress.
            kwargs |= {"stopper": None, "use_tqdm": False}
            self.result_tracker = ResultTracker()
        if self._num_workers > 1 and kwargs.get("checkpoint_name"):
            kwargs.setdefault("checkpoint_frequency", 0)
        with contextlib.suppress(_Dismissed):
            self._train_to_best(triples_factory, num_epochs, batch_size, kwargs)
        self.model.graph.forget_link_indexes()
        if self._num_workers > 1:
            if not self._dismissed:
                workers.from_first(0, 0)
            workers.copy_from_first(self.model.parameters())
        return None if kwargs.get("only_size_probing") else self.losses_per_epochs

    def _train_to_best(
        self, factory: CoreTriplesFactory, epochs: int, batch_size: int | None, kwargs: dict[str, Any]
    ) -> None:
        stopper = kwargs.get("stopper")
        name = kwargs.get("checkpoint_name")
        if not isinstance(stopper, EarlyStopper):
            super().train(factory, epochs, batch_size, **kwargs)
            return
        assert stopper.best_model_path is not None
        with contextlib.ExitStack() as cleanup:
            if name:  # A resumed run needs the best weights, and would not find them under the stopper's random name.
                stopper.clean_up_checkpoint = False
            if stopper.best_model_path.name.startswith("best-model-weights-"):
                if name:
                    folder = pathlib.Path(kwargs.get("checkpoint_directory") or PYKEEN_CHECKPOINTS)
                    stopper.best_model_path = folder / f"{name}.best"
                elif stopper.clean_up_checkpoint:  # In the home folder, nothing would ever remove what a kill leaves.
                    stopper.best_model_path = pathlib.Path(cleanup.enter_context(TemporaryDirectory()), "best.pt")
            if stopper.clean_up_checkpoint:
                cleanup.callback(stopper.best_model_path.unlink, missing_ok=True)
            super().train(factory, epochs, batch_size, **kwargs)
            if not stopper.stopped and stopper.best_epoch is not None:
                self.model.load_state_dict(torch.load(stopper.best_model_path))

    def _check(self, factory: CoreTriplesFactory, epochs: int, batch_size: int | None, kwargs: dict[str, Any]) -> None:
        require_counts(num_epochs=epochs, batch_size=1 if batch_size is None else batch_size)
        for name in ("label_smoothing", "sampler", "slice_size"):
            require(not kwargs.get(name), name, kwargs.get(name), "unset under the EAV loop")
        decays_twice = self.settings.linear_decay and self.lr_scheduler is not None
        require(not decays_twice, "linear_decay", True, "off where there is an lr_scheduler")
        if isinstance(stopper := kwargs.get("stopper"), EarlyStopper):
            stopper.evaluator.metric_result_cls.key_from_string(stopper.metric)
            if stopper.evaluation_triples_factory is None:
                raise InputError("Early stopping needs validation facts, and the dataset has none.")
        # The weights, their gradients and Adam's two moments, the indexes, and a batch's scores and vectors.
        weights = sum(p.numel() for p in self.model.parameters())
        dim = self.model.link_space().entities.shape[0]
        negatives = self.settings.num_negatives or 1024
        width = self.model.num_entities if negatives == "all" else min(int(negatives), self.model.num_entities)
        rows = min(batch_size or aids.USUAL_BATCH, kwargs.get("sub_batch_size") or math.inf, 2 * factory.num_triples)
        step = rows * (width + 20 * dim)
        advice = "Lower embedding_dim." if weights > step / 2 else "Lower batch_size or num_negatives."
        per_weight = 8 if isinstance(self.optimizer, RowAdagrad) else 16
        needed = per_weight * weights + 8 * int(step) + _BYTES_PER_FACT * factory.num_triples
        require_memory(needed, "Training", advice, self.device)
        warm = self.settings.warm_start_epochs
        require(not warm or self.model.interaction.starts_as is not None, "warm_start_epochs", warm, "0 without TransR")
        if not self.model.graph.is_of(factory):
            raise InputError("The model was made for other training facts. Make it from the factory that it trains on.")

    @property
    def checksum(self) -> str:
        """Describe the run, for resuming. PyKEEN's digest covers the current learning rate, and misses the data."""
        optimizer = {key: value for key, value in self.optimizer.param_groups[0].items() if key != "params"}
        optimizer["lr"] = optimizer.pop("initial_lr", optimizer["lr"])
        run = {
            **{f"model.{name}": value for name, value in self.model.arguments.items()},
            **{f"optimizer.{name}": value for name, value in optimizer.items()},
            **self._schedule,
            **self._steering,
            "lr_scheduler": type(self.lr_scheduler).__name__,
            **dataclasses.asdict(self.settings),
            "model": type(self.model).__name__,
            "optimizer": type(self.optimizer).__name__,
            "batch_size": self._batch_size,
            "num_epochs": self._num_epochs if self.settings.linear_decay else None,
            "the digest of the training facts": _digest(self.model.graph.triples),
            "inverse triples": self.model.use_inverse_triples,
            "attributes": self.model.schema.names,
            "aids": self.model.aids,
            "regularizer": self.model.regularizer_settings,
        }
        return json.dumps({name: repr(value) for name, value in run.items()}, sort_keys=True)

    def _load_state(self, path: Any, triples_factory: CoreTriplesFactory | None = None) -> Any:
        try:
            return super()._load_state(path, triples_factory)
        except CheckpointMismatchError:
            stored = torch.load(path, weights_only=False)["checksum"]
            then = json.loads(stored) if stored.startswith("{") else {}
            now = json.loads(self.checksum)
            changes = [
                f"{k} was {then.get(k)} and is {now.get(k)}" for k in sorted(then | now) if then.get(k) != now.get(k)
            ]
            raise InputError(
                f"The checkpoint {path} is of another run: {some(changes)}. Undo that, or name another."
            ) from None

    def _save_state(self, path: Any, triples_factory: CoreTriplesFactory | None = None, **kwargs: Any) -> None:  # type: ignore[override]
        # Without kwargs, the stopper's callback would store each best epoch whole, in a file that nothing reads.
        if not kwargs or workers.rank():
            return
        with write_atomically(pathlib.Path(path)) as draft:
            super()._save_state(draft, triples_factory=triples_factory, **kwargs)
        remove_drafts(draft.parent, re.escape(pathlib.Path(path).name))

    def _create_training_data_loader(  # type: ignore[override]
        self, triples_factory: CoreTriplesFactory, *, batch_size: int, **kwargs: Any
    ) -> EAVBatches:
        links, facts = self.model.schema.split(triples_factory.mapped_triples)
        rows = self.model.graph.link_rows(links)
        facts = facts[facts[:, 2] >= 0]
        by_query = self.objective.shares_queries
        batches = EAVBatches(rows, facts, batch_size, self.settings.attribute_share, by_query)
        if kwargs.get("drop_last"):
            batches.drop_last()
        if self._num_steps is None:  # A callback may go on to ask for the batches of validation facts.
            self._mean_size = batches.mean_size
            self._num_steps = len(batches)
        return batches

    def _train_epoch(  # type: ignore[override]
        self,
        batches: Iterable[EAVBatch],
        callbacks: MultiTrainingCallback,
        sub_batch_size: int | None,
        epoch: int,
        only_size_probing: bool,
        backward: bool = True,
        **_: Any,
    ) -> float:
        """Run PyKEEN's sequence of callbacks, without its garbage collection, which can outlast the epoch."""
        if self._num_workers > 1 and backward:
            self._meet(epoch)
        for callback in callbacks.callbacks:
            for clipper in getattr(callback, "pre_step_callbacks", ()):  # PyKEEN forgets to introduce them to the loop.
                clipper.register_training_loop(self)
        parameters = list(self.model.get_grad_params()) if backward else []
        losses = []
        # To measure a loss must leave training its own random numbers.
        with gradients_in_place(parameters), contextlib.nullcontext() if backward else seeded(0):
            self.objective.start_epoch(epoch)
            for number, batch in enumerate(batches):
                if self.settings.linear_decay and backward:
                    self._decay(max(0, epoch - 1 + number / self._num_steps) / self._num_epochs)
                callbacks.pre_batch()
                if self.model.aids is not None and backward:
                    self.model.aids.before_step(self.model.vector_weights(), batch.size)
                if self._num_workers > 1 and backward:
                    seed = draw_seed() + workers.rank()
                    with torch.random.fork_rng(devices=[]):  # Each draws its own negatives, and all keep one sequence.
                        torch.manual_seed(seed)
                        share = EAVBatch(*(rows[workers.rank() :: self._num_workers] for rows in batch))
                        loss = workers.sum_gradients(
                            parameters, self._learn(share, callbacks, sub_batch_size, epoch, True)
                        )
                else:
                    loss = self._learn(batch, callbacks, sub_batch_size, epoch, backward)
                if loss.is_cpu:  # To read a GPU's loss is to wait for it, so that is checked once an epoch.
                    _require_finite(loss.item(), epoch)
                losses.append(loss)
                callbacks.pre_step()
                callbacks.post_batch(epoch=epoch, batch=batch)
                if only_size_probing:
                    break
        self.optimizer.zero_grad()
        return _require_finite(torch.stack(losses).cpu().double().mean().item(), epoch)

    def _learn(
        self, batch: EAVBatch, callbacks: MultiTrainingCallback, at_once: int | None, epoch: int, backward: bool
    ) -> Tensor:
        # PyKEEN passes the batch size when there are to be no sub-batches, but a batch has two kinds of row.
        step = at_once if at_once and at_once < (self._batch_size or aids.USUAL_BATCH) else max(1, batch.size)
        total = torch.zeros((), device=self.device)
        for start in range(0, batch.size, step):
            loss = self._process_batch(batch, start, start + step)
            if backward:
                loss.backward()
            total += loss.detach()
            # To read a GPU's loss is to wait for it, so there it is read only for a callback that wants it.
            if loss.is_cpu or any(type(c).on_batch is not TrainingCallback.on_batch for c in callbacks.callbacks):
                callbacks.on_batch(epoch=epoch, batch=batch, batch_loss=loss.item())
        return total

    def _meet(self, epoch: int) -> None:
        """Start an epoch with the first worker's random numbers, or leave if it has stopped."""
        first_epoch, seed = workers.from_first(epoch, draw_seed())
        if not first_epoch:
            self._dismissed = True
            raise _Dismissed
        if first_epoch != epoch:
            raise InputError("The workers resumed from different epochs. They must all read one checkpoint file.")
        if epoch == 1:
            workers.copy_from_first(self.model.parameters())
        torch.manual_seed(seed)

    def _decay(self, progress: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * (1 - progress)

    @staticmethod
    def _get_batch_size(batch: EAVBatch) -> int:
        return batch.size

    def _process_batch(self, batch: EAVBatch, start: int, stop: int, *_: Any, **__: Any) -> Tensor:
        return self.objective(batch.part(start, stop)).sum() / self._mean_size  # A regularizer adds a dimension.

    def _slice_size_search(self, **kwargs: Any) -> int:
        raise MemoryError("Not even one row fits in memory. Lower embedding_dim or num_negatives.")
