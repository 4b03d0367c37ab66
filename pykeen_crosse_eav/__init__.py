"""KR-EAR, KGE-EAV and CrossE for PyKEEN: complete knowledge graphs whose entities have attributes."""

import importlib
from typing import Any

# Names load on first use: PyKEEN imports this package while it is itself half imported, and `--help` needs no torch.
_MODULES = {
    "EAVEvaluator": "evaluation.evaluator",
    "EAVMetricResults": "evaluation.results",
    "EAVTrainingLoop": "training.loop",
    "FB24k": "datasets.fb24k",
    "FastCrossE": "models.crosse",
    "FastCrossEInteraction": "models.interactions",
    "KGEEAV": "models.eav",
    "KGEEAVInteraction": "models.interactions",
    "KREAR": "models.eav",
    "KREARInteraction": "models.interactions",
    "LazyAdam": "training.optimizer",
    "LinkInteraction": "models.interactions",
    "PRESETS": "training.presets",
    "People": "datasets.people",
    "Predictor": "predictor",
    "Report": "report",
    "Schema": "graph.schema",
    "fit": "fitting",
    "load": "predictor",
    "tune": "tuning",
    "InputError": "errors",
    "Explanation": "explain.explanation",
    "analogies": "explain.analogies",
    "preset": "training.presets",
    "read_dataset": "datasets.reading",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module(".registration", __name__).register()
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
