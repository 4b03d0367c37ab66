"""PyKEEN datasets: FB24k, People, and the user's own."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
