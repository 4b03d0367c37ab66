"""The final score: the shortlist, the combiner, calibration, and the model that holds them."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
