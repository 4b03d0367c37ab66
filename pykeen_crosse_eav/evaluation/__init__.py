"""The EAV evaluator and its results."""

from ..registration import register

register()
