"""Facts by id: the schema, their indexes, paths and splits."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401
