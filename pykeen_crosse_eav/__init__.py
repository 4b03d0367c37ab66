"""KR-EAR, KGE-EAV and CrossE for PyKEEN: complete knowledge graphs whose entities have attributes."""

import typing

# Names load on first use: PyKEEN imports this package while it is itself half imported, and `--help` needs no torch.
# `as` marks a name as public for type checkers.
lazy from .datasets.fb24k import FB24k as FB24k
lazy from .datasets.people import People as People
lazy from .datasets.reading import read_dataset as read_dataset
lazy from .errors import InputError as InputError
lazy from .evaluation.evaluator import EAVEvaluator as EAVEvaluator
lazy from .evaluation.results import EAVMetricResults as EAVMetricResults
lazy from .evidence.catalogue import SOURCES as SOURCES
lazy from .evidence.catalogue import register_source as register_source
lazy from .explain.analogies import analogies as analogies
lazy from .explain.explanation import Explanation as Explanation
lazy from .fitting import fit as fit
lazy from .graph.schema import Schema as Schema
lazy from .models.crosse import FastCrossE as FastCrossE
lazy from .models.eav import KGEEAV as KGEEAV
lazy from .models.eav import KREAR as KREAR
lazy from .models.interactions import FastCrossEInteraction as FastCrossEInteraction
lazy from .models.interactions import KGEEAVInteraction as KGEEAVInteraction
lazy from .models.interactions import KREARInteraction as KREARInteraction
lazy from .models.interactions import LinkInteraction as LinkInteraction
lazy from .predictor import Predictor as Predictor
lazy from .predictor import load as load
lazy from .report import Report as Report
lazy from .training.loop import EAVTrainingLoop as EAVTrainingLoop
lazy from .training.optimizer import LazyAdam as LazyAdam
lazy from .training.optimizer import RowAdagrad as RowAdagrad
lazy from .training.presets import PRESETS as PRESETS
lazy from .training.presets import preset as preset
lazy from .tuning import tune as tune

if not typing.TYPE_CHECKING:
    import types

    # To use a name must also register the plugin with PyKEEN, so the imports above wait behind `__getattr__`.
    __all__ = [name for name, value in globals().copy().items() if isinstance(value, types.LazyImportType)]
    _imports = {name: globals().pop(name) for name in __all__}

    def __getattr__(name: str) -> object:
        if name not in _imports:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .registration import register

        register()
        return _imports[name].resolve()

    def __dir__() -> list[str]:
        return __all__
