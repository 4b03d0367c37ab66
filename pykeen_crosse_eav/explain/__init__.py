"""Evidence for a fact: paths, the analogous cases that support them, and pictures of both."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
