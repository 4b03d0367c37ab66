"""The papers' models: interactions, the models made of them, and the correlations AC and CRA."""

# This loads the entry points, which must not meet a module of ours that is half imported.
import pykeen.datasets  # noqa: F401

lazy from .crosse import FastCrossE
lazy from .eav import KGEEAV, KREAR
lazy from .interactions import FastCrossEInteraction, KGEEAVInteraction, KREARInteraction

# `pykeen ls` tells users to import them from here.
__all__ = ["KGEEAV", "KREAR", "FastCrossE", "FastCrossEInteraction", "KGEEAVInteraction", "KREARInteraction"]
