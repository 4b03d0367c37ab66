"""From final scores to answers, by id: the best ones, the fills of gaps, and doubts."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
