"""Put the plugin's classes into PyKEEN's resolvers, whatever is imported first.

PyKEEN has entry points for datasets only. It loads them at the end of ``pykeen.datasets``, often while its models are
half imported, so the rest may have to wait.
"""

import sys
from typing import Any

_NEEDED = ("nn", "models", "training", "evaluation", "sampling", "stoppers", "triples", "triples.leakage")
_started = False


class _BeforePipeline:
    """An import finder that finds nothing. It registers when ``pykeen.pipeline`` is about to be imported."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name.startswith("pykeen.pipeline"):
            register()


def _is_half_imported(name: str) -> bool:
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False)


def register() -> None:
    """Register now if PyKEEN is ready, and otherwise before its pipeline is imported. Repeated calls do nothing."""
    global _started
    # Loading the entry points now keeps them from meeting one of our own modules half imported.
    import pykeen.datasets  # noqa: F401

    if _started:
        return
    if any(_is_half_imported(f"pykeen.{name}") for name in _NEEDED):
        if _BeforePipeline not in sys.meta_path:
            sys.meta_path.insert(0, _BeforePipeline)
        return
    _started = True
    _fill_resolvers()
    # A new list, because the import that called us may be looping over the old one.
    sys.meta_path = [finder for finder in sys.meta_path if finder is not _BeforePipeline]


def _fill_resolvers() -> None:
    from pykeen.evaluation import evaluator_resolver
    from pykeen.models import model_resolver
    from pykeen.nn.modules import interaction_resolver
    from pykeen.optimizers import optimizer_resolver, optimizers_hpo_defaults
    from pykeen.training import training_loop_resolver

    from .evaluation.evaluator import EAVEvaluator
    from .models.crosse import FastCrossE
    from .models.eav import KGEEAV, KREAR
    from .models.interactions import FastCrossEInteraction, KGEEAVInteraction, KREARInteraction
    from .training.loop import EAVTrainingLoop
    from .training.optimizer import LazyAdam, RowAdagrad

    for model in (FastCrossE, KGEEAV, KREAR):
        model_resolver.register(model)
    for interaction in (FastCrossEInteraction, KGEEAVInteraction, KREARInteraction):
        interaction_resolver.register(interaction)
    training_loop_resolver.register(EAVTrainingLoop)
    evaluator_resolver.register(EAVEvaluator)
    for optimizer in (LazyAdam, RowAdagrad):
        optimizer_resolver.register(optimizer)
        optimizers_hpo_defaults[optimizer] = optimizer.hpo_default  # type: ignore[index]
