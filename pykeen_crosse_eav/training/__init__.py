"""The EAV training loop, its objectives and optimiser, and the presets."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
