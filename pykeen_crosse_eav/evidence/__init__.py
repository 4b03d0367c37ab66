"""Sources of evidence, one in each file. Each gives some numbers for a query and its candidates."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
