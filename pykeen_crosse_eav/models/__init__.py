"""The papers' models: interactions, the models made of them, and the correlations AC and CRA."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
