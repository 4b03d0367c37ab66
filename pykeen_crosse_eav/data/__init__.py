"""Datasets, which of their relations are attributes, and indexes of their facts."""

from ..registration import register

register()
