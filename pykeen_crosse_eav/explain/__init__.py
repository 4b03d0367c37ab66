"""Why a fact has its score: the parts of that score, paths and analogous cases, as words and as pictures."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
