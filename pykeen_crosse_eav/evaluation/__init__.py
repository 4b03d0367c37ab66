"""The EAV evaluator and its results."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
